// Runs oidc-provider for support/oidc.py. Arguments: the package's folder, and the settings as JSON.
import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import { pathToFileURL } from "node:url";

const { default: Provider } = await import(pathToFileURL(`${process.argv[2]}/lib/index.js`));
const settings = JSON.parse(process.argv[3]);
const server = createServer();
await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
const issuer = `http://127.0.0.1:${server.address().port}`;
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const scope = settings.scopes.join(" ");

const provider = new Provider(issuer, {
  clients: settings.clients,
  scopes: ["openid", "offline_access", ...settings.scopes],
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: ["only for tests"] },
  ttl: { ClientCredentials: settings.token_seconds, AccessToken: settings.token_seconds },
  findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
  extraTokenClaims: () => settings.claims,
  features: {
    devInteractions: { enabled: false },
    clientCredentials: { enabled: true },
    registration: { enabled: true },
    resourceIndicators: {
      defaultResource: () => settings.resource,
      useGrantedResource: () => true,
      getResourceServerInfo: () => ({ scope, accessTokenFormat: "jwt" }),
    },
  },
});

// Stands in for the person who signs in and agrees to all that the client asks for.
async function signIn(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: settings.user, clientId: params.client_id });
  grant.addOIDCScope(params.scope ?? "");
  grant.addResourceScope(params.resource ?? settings.resource, params.scope ?? "");
  const result = { login: { accountId: settings.user }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}

let issued = 0;
provider.on("grant.success", () => issued++);
provider.on("server_error", (_, error) => console.error(error));
const serve = provider.callback();
server.on("request", (request, response) => {
  if (request.url === "/issued") response.end(String(issued));
  else (request.url.startsWith("/interaction/") ? signIn : serve)(request, response);
});
process.stdin.on("end", () => process.exit()).resume();
console.log(issuer);
