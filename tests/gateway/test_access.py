import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from skillc.core.errors import SkillcError
from skillc.core.wire.problems import Problem
from skillc.gateway import tokens
from support.gateways import Site, bearer, write_skill
from support.projects import Workspace, eventually, free_port
from support.tokens import is_refused

pytestmark = pytest.mark.slow


SECRET = "a shared secret of at least thirty-two characters"
SIGNING = {
    "ES256": ec.generate_private_key(ec.SECP256R1()),
    "RS256": rsa.generate_private_key(65537, 2048),
}
FOREIGN = ec.generate_private_key(ec.SECP256R1())
RUN = "/skills/whoami/run"


def published(key, algorithm, key_id):
    described = jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True)
    return described | {"kid": key_id, "alg": algorithm, "use": "sig"}


@pytest.fixture(scope="module")
def issuer():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.fetches += self.path.endswith("jwks.json")
            self.send_response(200 if self.path == "/auth/v1/.well-known/jwks.json" else 404)
            self.end_headers()
            self.wfile.write(json.dumps({"keys": server.keys}).encode())

        def log_message(self, *_):
            pass

    def token(algorithm="ES256", key=None, kid=None, **changes):
        claims = {
            "iss": server.url,
            "aud": "authenticated",
            "sub": "user-1",
            "exp": int(time.time()) + 600,
            "app_metadata": {"scopes": ["whoami"]},
        } | changes
        claims = {name: value for name, value in claims.items() if value is not None}
        key = key or (SIGNING | {"HS256": SECRET}).get(algorithm)
        return jwt.encode(claims, key, algorithm, {"kid": kid or algorithm})

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/auth/v1"
        server.keys = [published(key, name, name) for name, key in SIGNING.items()]
        server.fetches, server.token = 0, token
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def door(tmp_path_factory, issuer):
    site = Site(Workspace(tmp_path_factory.mktemp("project")))
    for skill in ("whoami", "other"):
        write_skill(site.workspace, skill, "async def run(request, ctx): return ctx.user_id")
        site.deploy(skill)
    site.env = {
        "SKILLC_JWT_ISSUER": issuer.url,
        "SKILLC_JWT_SECRET": SECRET,
        "SKILLC_JWT_JWKS_URL": f"{issuer.url}/.well-known/jwks.json",
    }
    with site.gateway() as client:
        yield SimpleNamespace(site=site, client=client)


@pytest.mark.parametrize(
    "path",
    [RUN, "/skills/none/run", "/staging/whoami/1/run", "/specs/whoami.json", "/docs", "/mcp",
     "/metrics", "/", "/healthz/../metrics"],
)  # fmt: skip
def test_only_the_health_checks_are_open(door, path):
    for method in ("GET", "POST"):
        answer = door.client.request(method, path)
        assert (answer.status_code, answer.json()["code"]) == (401, "unauthenticated")
        assert answer.headers["www-authenticate"] == "Bearer"
        assert door.site.record(answer)["status"] == 401
    assert door.client.get("/healthz").status_code == door.client.get("/readyz").status_code == 200


def test_endless_headers_are_cut_off(door):
    with socket.create_connection(("127.0.0.1", door.client.base_url.port), 60) as stream:
        stream.sendall(b"GET /healthz HTTP/1.1\r\nX-Endless: ")
        with pytest.raises(ConnectionError):
            stream.sendall(b"a" * 50_000_000)


def test_a_key_works_until_it_is_revoked(door):
    key = door.site.key("whoami", user="ada")
    assert door.client.post(RUN, headers=bearer(key)).json() == "ada"
    assert door.client.post(RUN, headers={"Authorization": f"bearer  {key}"}).json() == "ada"
    door.site.workspace.run("keys", "revoke", key)
    eventually(lambda: door.client.post(RUN, headers=bearer(key)).status_code == 401, 20)
    refused = door.site.record(door.client.post(RUN, headers=bearer(key)))
    assert (refused["skill_id"], refused["user_id"], refused["status"]) == ("whoami", None, 401)
    assert key not in json.dumps(refused) + door.client.console.read_text()


def test_near_misses_of_a_key_are_refused(door):
    key = door.site.key("whoami")
    wrong = key[:-1] + ("0" if key[-1] != "0" else "1")
    for lines in ([f"Bearer {wrong}"], [f"Basic {key}"], [key], ["Bearer"], [f"Bearer {key}"] * 2):
        answer = door.client.post(RUN, headers=[("Authorization", line) for line in lines])
        assert answer.status_code == 401, lines
        is_bearer = len(lines) == 1 and lines[0].startswith("Bearer")
        assert ("invalid_token" in answer.headers["www-authenticate"]) == is_bearer
    assert door.client.post(RUN, headers={"Authorization": b"Bearer \xff.\xfe."}).status_code == 401


@pytest.mark.parametrize(
    ("scopes", "path", "status"),
    [
        (["other"], RUN, 403),
        (["skillc:review"], RUN, 403),
        (["whoami"], "/staging/whoami/1/run", 403),
        (["skillc:review", "other"], "/staging/whoami/1/run", 403),
        (["skillc:review", "whoami"], "/staging/whoami/1/run", 200),
        (["skillc:review", "whoami"], "/staging/whoami/9999999999/run", 404),
        (["whoami"], "/skills/none/run", 404),
        (["whoami"], "/skills/whoami", 404),
        (["whoami"], "/docs", 405),
    ],
)
def test_scopes(door, scopes, path, status):
    answer = door.client.post(path, headers=bearer(door.site.key(*scopes, user="ada")))
    assert answer.status_code == status
    record = door.site.record(answer)
    assert (record["user_id"], record["status"]) == ("ada", status)


def test_pages_show_only_the_callers_skills(door):
    mine, monitor = bearer(door.site.key("whoami")), bearer(door.site.key("skillc:metrics"))
    door.client.post(RUN, headers=mine)
    door.client.post("/skills/made-up/run", headers=mine)
    assert door.client.get("/specs/whoami.json", headers=mine).json()["x-skill"]["id"] == "whoami"
    assert door.client.get("/specs/other.json", headers=mine).status_code == 403
    for page in ("/docs", "/metrics"):
        text = door.client.get(page, headers=mine).text
        assert "whoami" in text
        assert '"other"' not in text
        assert "/other" not in text
    everything = door.client.get("/metrics", headers=monitor).text
    assert 'skillc_serving_version{skill="other"} 1.0' in everything
    assert (
        'skillc_calls_total{mode="live",operation="run",skill="whoami",status="200"}' in everything
    )
    assert "made-up" not in everything


@pytest.mark.parametrize("algorithm", ["ES256", "RS256", "HS256"])
def test_a_token_names_the_user(door, issuer, algorithm):
    assert door.client.post(RUN, headers=bearer(issuer.token(algorithm))).json() == "user-1"


@pytest.mark.parametrize(
    "changes",
    [
        {"exp": 1_000_000_000},
        {"exp": None},
        {"nbf": 4_000_000_000},
        {"algorithm": "none"},
        {"key": FOREIGN},
        {"key": FOREIGN, "kid": "unknown"},
        {"algorithm": "HS256", "key": "another secret of thirty-two characters"},
        {"algorithm": "RS256", "kid": "ES256"},
        {"iss": "https://another.example/auth/v1"},
        {"aud": "another"},
        {"aud": None},
        {"sub": None},
        {"sub": ""},
        {"is_anonymous": True},
    ],
    ids=lambda changes: "-".join(changes),
)
def test_a_bad_token_is_refused(door, issuer, changes):
    answer = door.client.post(RUN, headers=bearer(issuer.token(**changes)))
    assert answer.status_code == 401
    assert answer.headers["www-authenticate"] == 'Bearer error="invalid_token"'


def test_a_challenge_does_not_ask_for_scopes_that_an_administrator_assigns(door, issuer):
    answer = door.client.post("/skills/other/run", headers=bearer(issuer.token()))
    assert answer.headers["www-authenticate"] == 'Bearer error="insufficient_scope"'
    assert "other" in answer.json()["detail"]


@pytest.mark.parametrize("metadata", [None, {}, {"scopes": "whoami"}, {"scopes": [["whoami"]]}, []])
def test_scopes_come_only_from_a_list_in_app_metadata(door, issuer, metadata):
    token = issuer.token(app_metadata=metadata, user_metadata={"scopes": ["whoami"]})
    assert door.client.post(RUN, headers=bearer(token)).status_code == 403


async def test_published_keys_rotate_without_a_fetch_for_each_token(issuer, monkeypatch):
    now = time.monotonic()
    clock = SimpleNamespace(monotonic=lambda: now, time=time.time)
    for module in (tokens, jwt.api_jwk, jwt.jwk_set_cache):
        monkeypatch.setattr(module, "time", clock)
    checker, before = (
        tokens.TokenVerifier.configured({"SKILLC_JWT_ISSUER": issuer.url}),
        issuer.fetches,
    )
    old, new = issuer.token(), issuer.token(key=FOREIGN, kid="new")
    assert await checker.verify(old)
    assert await is_refused(checker, issuer.token("HS256"))
    monkeypatch.setattr(issuer, "keys", [published(FOREIGN, "ES256", "new")])
    assert await is_refused(checker, new)
    assert issuer.fetches == before + 1
    now += 6
    assert await checker.verify(new)
    assert await is_refused(checker, old)
    monkeypatch.setattr(issuer, "keys", "broken")
    now += 1000
    assert await checker.verify(new)
    now += 3000
    with pytest.raises(Problem, match="unavailable"):
        await checker.verify(new)


@pytest.mark.parametrize(
    ("environ", "issue"),
    [
        ({"SKILLC_JWT_SECRET": SECRET}, "SKILLC_JWT_ISSUER is not set"),
        ({"SKILLC_JWT_ISSUER": "x", "SKILLC_JWT_SECRET": "short"}, "at least 32 characters"),
        ({"SKILLC_JWT_ISSUER": "http://auth.example"}, "must be an https:// URL"),
    ],
)
def test_weak_token_settings_are_refused(environ, issue):
    with pytest.raises(SkillcError, match=issue):
        tokens.TokenVerifier.configured(environ)


def test_a_gateway_that_cannot_start_says_why(door, workspace):
    taken = workspace.run("gateway", "--port", door.client.base_url.port, expect=2)
    assert "Address already in use" in taken.stderr
    workspace.env["SKILLC_DATABASE_URL"] = f"postgresql://me:sesame@127.0.0.1:{free_port()}/none"
    unreachable = workspace.run("gateway", "--port", "0", expect=2)
    assert "registry" in unreachable.stderr
    assert "sesame" not in unreachable.output
