"""Writes a registry with create_invoice released in it, as every later skillc must still run it.

Run it once for each new bundle or registry format, and never again for a format that has shipped:

    python tests/registry/frozen/freeze.py format_4
"""

import sqlite3
import subprocess
import sys
import tempfile
import time
from asyncio import run
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from skillc.checks.release.bundling import build_bundle
from skillc.compiler.spec.load import load_spec
from skillc.core.project import Project
from skillc.effects.database.runtime.scratch_postgres import ScratchPostgres
from skillc.registry import gateways, history, keys
from skillc.registry.location import opened
from skillc.registry.log import DatabaseLog
from skillc.registry.releases import approvals, versions
from skillc.registry.signing.ssh import SigningKey
from skillc.runtime.audit.records import Action, CallRecord
from skillc.runtime.audit.subjects import Pseudonyms

HERE = Path(__file__).parent
SKILL = "create_invoice"
KEYS = {name: Ed25519PrivateKey.generate() for name in ("releaser", "reviewer", "gateway")}
"""Only their public halves are kept."""


def fill(url, bundle):
    with opened(url) as db, patch("secrets.token_hex", lambda size: "00" * size):
        versions.store(db, bundle, "releaser")
        with history.change(db, "releaser"):
            release = approvals.sign(signing_key("releaser"), "release", bundle, "releaser")
            approvals.store(db, release)
        approvals.approve(db, bundle, "reviewer", key=signing_key("reviewer"))
        versions.activate(db, SKILL, bundle.version, "operator")
        keys.create(db, "agent", [SKILL, *scopes(bundle), "skillc:review"])
        db.rows("INSERT INTO skills VALUES (?, 99, '{}', 'without a bundle', false)", SKILL)
        gateways.report(db, "stopped", [gateways.SkillState(SKILL, 99, None, "no bundle")])
        gateways.forget(db, "stopped")
        approvals.reject(db, SKILL, 99, "reviewer", "unfinished")
    record = CallRecord("frozen-call", time.time(), "agent", SKILL, bundle.version)
    record.actions.append(Action("query", "add_invoice", writes=True, outcome="ok"))
    record.subjects = [Pseudonyms("a frozen subject key").of("ada@example.com")]
    log = DatabaseLog(url, 5, signing_key("gateway"))
    for record.status in (None, 201):
        run(log.write(record))
    run(log.aclose())


def signing_key(name):
    return SigningKey(
        KEYS[name].private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()), name
    )


def scopes(bundle):
    operations = bundle.contract.operations.values()
    return {scope for operation in operations for needed in operation.scopes for scope in needed}


def sqlite_dump(bundle):
    with tempfile.TemporaryDirectory() as folder:
        fill(f"sqlite:///{folder}/registry.db", bundle)
        with closing(sqlite3.connect(f"{folder}/registry.db")) as connection:
            return "\n".join(connection.iterdump())


def postgres_dump(bundle):
    with ScratchPostgres() as cluster:
        fill(cluster.url(), bundle)
        command = [cluster.programs / "pg_dump", "--inserts", "--no-owner", cluster.url()]
        lines = subprocess.check_output(command, text=True).split("\n")
    comments = ("-- ", "\\")
    return "\n".join(line for line in lines if line.strip("-") and not line.startswith(comments))


def main(name):
    project = Project.find(HERE)
    bundle = build_bundle(project, load_spec(project, SKILL))
    dumps = {"sqlite.sql": sqlite_dump(bundle), "postgres.sql": postgres_dump(bundle)}
    (HERE / name).mkdir()
    (HERE / name / "bundle.zip").write_bytes(bundle.content)
    with (HERE / name / "signers").open("w") as signers:
        for person, key in KEYS.items():
            public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
            print(person, public.decode(), file=signers)
    digits = bundle.content.hex()
    for file, text in dumps.items():
        without_bundle = text.replace(digits, "<bundle>").replace(digits.upper(), "<bundle>")
        (HERE / name / file).write_text(f"{without_bundle}\n", encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
