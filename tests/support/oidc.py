"""A real OpenID Connect provider on loopback: npm's oidc-provider.

    with running_provider(["notes"]) as provider:
        provider.token("notes")         # by the client-credentials grant, as CLIENT_ID

Access tokens are JWTs with `scope` and `client_id`, whose audience is the requested `resource`.
Clients may register themselves, and `user` signs in and agrees without a page.
"""

import json
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx

from support.projects import REPOSITORY, missing

CLIENT_ID, CLIENT_SECRET = "service", "a secret: made up for +tests"
RESOURCE = "https://api.example.test"

_PACKAGE = REPOSITORY / ".tools/oidc-provider/node_modules/oidc-provider"


class Provider:
    def __init__(self, issuer):
        self.issuer = issuer
        self.token_url = f"{issuer}/token"
        self.jwks_url = f"{issuer}/jwks"

    @property
    def issued(self):
        """How many token requests have succeeded."""
        return httpx.get(f"{self.issuer}/issued", trust_env=False).json()

    def token(self, scope, resource=RESOURCE):
        form = {"grant_type": "client_credentials", "scope": scope, "resource": resource}
        form |= {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
        answer = httpx.post(self.token_url, data=form, trust_env=False)
        assert answer.status_code == 200, answer.text
        return answer.json()["access_token"]


@contextmanager
def running_provider(scopes, *, user="ada", claims=None, token_seconds=600, clients=()):
    """`claims` go into every access token. `clients` are more clients, as RFC 7591 metadata."""
    if not _PACKAGE.is_dir() or not shutil.which("node"):
        missing("oidc-provider is not installed: install Node.js and run .ci/tools")
    service = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET, "response_types": []}
    settings = {
        "clients": [service | {"grant_types": ["client_credentials"]}, *clients],
        "scopes": list(scopes),
        "resource": RESOURCE,
        "user": user,
        "claims": claims or {},
        "token_seconds": token_seconds,
    }
    command = [
        "node",
        Path(__file__).with_name("oidc_provider.mjs"),
        _PACKAGE,
        json.dumps(settings),
    ]
    # The script ends when its standard input is closed.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as node:
        issuer = next((line for line in node.stdout if line.startswith("http://")), None)
        assert issuer, "oidc-provider did not start"
        yield Provider(issuer.strip())
