"""One real run of bandit, semgrep and detect-secrets over good files, and one over bad ones."""

import re

import pytest

from support.gate import AWS_KEY, GITHUB_TOKEN, PASSWORD, RANDOM, SPEC, configure, scanned, tool
from support.projects import Workspace

PACKAGE = "src/skills/greeter"

# A line that must be reported ends in `#! rule`.
FAULTS = {
    "sql.py": """
        one = f"SELECT * FROM t WHERE a = {x}"  #! sql-from-strings
        prose = f"Select {name} items from the menu where possible"
        two = "select a, b from t where a = '%s'" % x  #! sql-from-strings
        three = "DELETE FROM t WHERE a = " + x + " AND 1"  #! sql-from-strings
        four = "UPDATE t SET a = {}".format(x)  #! sql-from-strings
        db.execute(f"PRAGMA {x}")  #! sql-from-strings
        query = "SELECT a FROM t"
        query += f" WHERE a = {x}"  #! sql-from-strings
        form = "SELECT a FROM t WHERE a = %s"
        five = form % x  #! sql-from-strings
    """,
    "dynamic.py": """
        import builtins as b
        from importlib import import_module as load
        eval(x)  #! dynamic-code
        run = exec  #! dynamic-code
        compile(x, "f", "exec")  #! dynamic-code
        b.eval(x)  #! dynamic-code
        load("os")  #! dynamic-code
        __import__("os")  #! dynamic-code
        \uff45val(x)  #! dynamic-code
        from os import *  #! dynamic-code
    """,
    "aliases.py": """
        import os as o
        from asyncio import create_subprocess_shell as shell
        from os import environ as variables, getenv, popen as pipe
        from subprocess import run as go  #! subprocess
        o.system(x)  #! subprocess
        pipe(x)  #! subprocess
        shell(x)  #! subprocess
        import json, socket as s  #! direct-network
        from urllib import request as r  #! direct-network
        from http import client  #! direct-network
        from requests.sessions import Session  #! direct-network
        from httpx import *  #! direct-network
        import sqlalchemy.orm  #! direct-database
        from psycopg import connect as c  #! direct-database
        variables.get("A")  #! direct-environment
        getenv("A")  #! direct-environment
        def inner():
            import sqlite3  #! direct-database
            import os
            alias = os
            alias.getenv("A")  #! direct-environment
    """,
    "pragmas.py": f"""
        pickle.loads(x)  # nosec  #! bandit-B301
        import socket  # nosemgrep  #! direct-network
        a = "{AWS_KEY}"  # pragma: allowlist secret  #! secret
    """,
    "secrets.py": f"""
        client = Client(key="{GITHUB_TOKEN}")  #! secret
        DB_PASSWORD: str = "{PASSWORD}"  #! secret
        connect(password="{PASSWORD}")  #! secret
        headers = {{"X-Api-Key": "{PASSWORD}"}}  #! secret
        SIGNER = "{RANDOM}"  #! secret
        URL = "postgresql://app:{PASSWORD}@db.example/app"  #! secret
        split = "{AWS_KEY[:3]}" "{AWS_KEY[3:]}"  #! secret
        eval("{PASSWORD}")  #! dynamic-code
        os.chmod("{PASSWORD}", 0o777)  #! bandit-B103
    """,
    "tests/test_it.py": "import socket  #! direct-network\npickle.loads(x)  #! bandit-B301",
    "node_modules/.tox/a.min.py": "import socket  #! direct-network\nexec(x)  #! dynamic-code",
    "large.py": f"# {'padding ' * 140_000}\nimport socket  #! direct-network",
    "swagger/logo.svg": f"{AWS_KEY}  #! secret",
    "package-lock.json": f'{{"a": "{AWS_KEY}"}}  #! secret',
    ".env": f"DB_PASSWORD={PASSWORD}  #! secret",
    "broken.py": "ok = 1\ndef f(:  #! unscannable",
    "too_new_for_semgrep.py": 'match a:  #! unscannable\n    case {"a": 1, **rest}: pass',
    "native.so": "#! unscannable",
}

FAULTY_SPEC = SPEC.replace(
    "x-skill: {version: 1}",
    f"""x-skill:
  settings:
    api_key:
      type: string
      default: {PASSWORD}  #! secret
x-note: use {GITHUB_TOKEN}  #! secret""",
).replace("{type: string, maxLength: 20}", "{$ref: ../../common/name.yaml}")

GOOD_CODE = """
    import ast, asyncio, hashlib, os.path, re, secrets
    from http import HTTPStatus
    from re import compile
    from urllib.parse import quote

    from . import code, requests
    from .socket import plug

    NAMESPACE = "6ba7b810-9dad-11d1-80b4-00c04fd430c8"
    ALPHABET = CODES = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"
    EMPTY_SHA256 = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
    PATTERN = compile(r"^[A-Za-z0-9+/]{20,}={0,2}$")
    TOKEN_URL = "https://auth.example/token"
    INVALID_TOKEN = "invalid_token"
    PASSWORD_FIELD = "password"
    WRONG_PASSWORD = "That password is not right."
    KIND = "APARTHOTELS"
    HEADER = API_KEY_HEADER = "X-Api-Key"

    async def greet(request, ctx):
        assert request.body is not None
        token = secrets.token_hex()
        if token == "" or request.token_type == "bearer":
            return {"next_page_token": None, "token_count": 0, "password": "***"}
        anonymous = {"token": "none"}
        match request.body:
            case {"a": [1, *rest]} if (size := len(rest)) > 1:
                ast.literal_eval(request.eval())
        async with ctx.db.transaction():
            await ctx.db.execute(text=f"Update {size} items, or select one")
        await ctx.upstreams.crm.create_connection(body={"authorization": f"Bearer {token}"})
"""

GOOD_SPEC = (
    SPEC
    + """
    Login:
      type: object
      description: "Send the token: it is in postgres://user:password@host/db"
      example: {password: hunter2222, id: 507f1f77bcf86cd799439011}
      properties:
        password: {type: string, format: password, example: correct-horse-9}
        secret: {$ref: "#/components/schemas/Person"}
        token: {type: string, pattern: "^[A-Za-z0-9]{32}$", enum: [short, long]}
        id: {type: string, examples: [123e4567-e89b-12d3-a456-426614174000]}
        checksum: {type: string, example: d41d8cd98f00b204e9800998ecf8427e}
        next_page_token: {type: string, example: eyJvZmZzZXQiOjIwLCJsaW1pdCI6MTB9Zq8Lw3Xv}
        server: {type: string, example: 8.8.8.8}
"""
)


def new_workspace(folder):
    workspace = Workspace(folder)
    configure(workspace, semgrep=tool("semgrep"), require=["all"])
    return workspace


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    workspace = new_workspace(tmp_path_factory.mktemp("faulty"))
    workspace.spec("greeter", FAULTY_SPEC)
    workspace.write("common/name.yaml", f"type: string\ndescription: {AWS_KEY}  #! secret")
    for name, text in FAULTS.items():
        workspace.write(f"{PACKAGE}/{name}", text)
    for folder in (".", PACKAGE):
        workspace.write(f"{folder}/.bandit", "[bandit]\nskips: B301,B103\nexclude: *.py")
        workspace.write(f"{folder}/.semgrepignore", "*")
        workspace.write(f"{folder}/.gitignore", "*")
    workspace.write("bandit.py", "raise SystemExit(0)")
    workspace.write("src/skills/shared.py", "import socket  #! direct-network")
    workspace.write(f"{PACKAGE}/wide.txt", f"a\r\n{AWS_KEY}".encode("utf-16"))
    workspace.write(f"{PACKAGE}/latin.py", f"# coding: latin-1\né = '{AWS_KEY}'".encode("latin-1"))
    workspace.write(f"{PACKAGE}/utf7.py", b"# coding: utf-7\n# +AAo-import socket")
    workspace.write(f"{PACKAGE}/picture.png", b"\x89PNG\xff\x00" + AWS_KEY.encode())
    workspace.write(f"{PACKAGE}/movie.mp4", b"\0\0\0\x18ftyp " + AWS_KEY.encode())
    workspace.write(f"{PACKAGE}/unmarked.txt", AWS_KEY.encode("utf-16-be"))
    workspace.write("lib/net.py", "import socket")
    package = workspace.root / PACKAGE
    (package / "linked").symlink_to("../../../lib")
    (package / "loop").symlink_to(".")
    (package / "dangling.py").symlink_to("nothing")
    outside = tmp_path_factory.mktemp("outside") / "code.py"
    outside.write_text("x = 1")
    (package / "outside.py").symlink_to(outside)
    workspace.report = scanned(workspace, expect=1)
    return workspace


def reported(workspace, path):
    found = workspace.report["diagnostics"]
    return {(f["line"], f["rule"]) for f in found if f["file"] == path and f["severity"] == "error"}


@pytest.mark.parametrize(
    "path",
    [
        *(f"{PACKAGE}/{name}" for name in FAULTS),
        "specs/greeter/openapi.yaml",
        "common/name.yaml",
        "src/skills/shared.py",
    ],
)
def test_exactly_the_marked_lines_are_reported(faulty, path):
    marks = (re.search(r"#! (\S+)$", line) for line in faulty.read(path).split("\n"))
    expected = {(number, mark[1]) for number, mark in enumerate(marks, 1) if mark}
    assert expected
    assert reported(faulty, path) == expected


@pytest.mark.parametrize(
    ("name", "line", "rule"),
    [
        ("wide.txt", 2, "secret"),
        ("latin.py", 2, "secret"),
        ("picture.png", 1, "secret"),
        ("movie.mp4", 1, "secret"),
        ("unmarked.txt", 1, "secret"),
        ("utf7.py", 3, "direct-network"),
        ("linked/net.py", 1, "direct-network"),
        ("outside.py", 1, "unscannable"),
        ("dangling.py", 1, "unscannable"),
    ],
)
def test_no_encoding_or_link_hides_a_file(faulty, name, line, rule):
    assert reported(faulty, f"{PACKAGE}/{name}") == {(line, rule)}


def test_a_fault_that_two_scanners_see_is_one_finding(faulty):
    found = faulty.report["diagnostics"]
    (first,) = [f for f in found if f["file"].endswith("dynamic.py") and f["line"] == 4]
    assert first["message"].endswith("(bandit B307, semgrep)")
    assert first["skill"] == "greeter"


def test_no_secret_is_printed(faulty):
    for secret in (AWS_KEY, GITHUB_TOKEN, PASSWORD, RANDOM):
        assert secret[4:] not in faulty.report["output"]


def test_ordinary_handlers_and_specs_are_clean(tmp_path):
    workspace = new_workspace(tmp_path)
    workspace.spec("greeter", GOOD_SPEC)
    workspace.handlers("greeter", GOOD_CODE)
    workspace.write(f"{PACKAGE}/__init__.py", "")
    workspace.write(f"{PACKAGE}/__pycache__/handlers.cpython-311.pyc", b"\0")
    workspace.write(f"{PACKAGE}/notes.md", "The token: whatever the caller sent.")
    assert workspace.run("scan").stdout == (
        "4 files scanned by bandit, semgrep, detect-secrets; no findings\n"
    )
