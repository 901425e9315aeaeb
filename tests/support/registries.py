"""Registries to test on, and small bundles that need no project."""

import asyncio
import json
import sqlite3
from contextlib import asynccontextmanager, closing, contextmanager, nullcontext
from types import SimpleNamespace

import psycopg

from skillc.core.contract.reader import read_contract
from skillc.registry.location import opened
from skillc.registry.releases import versions
from skillc.registry.releases.bundle import Bundle
from skillc.runtime.db import is_postgres

SQL_ERRORS = (sqlite3.Error, psycopg.Error)

# The roles of a Supabase project, and the grants that it gives on everything new.
SUPABASE = """
DO $$ BEGIN
    CREATE ROLE anon NOLOGIN;
    CREATE ROLE authenticated NOLOGIN;
    CREATE ROLE service_role NOLOGIN BYPASSRLS;
EXCEPTION WHEN duplicate_object THEN NULL;
END $$;
GRANT USAGE ON SCHEMA public TO anon, authenticated, service_role;
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO anon, authenticated, service_role;
ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO anon, authenticated, service_role;
ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO anon, authenticated, service_role;
"""


@contextmanager
def plain_connection(url):
    """As a person with a SQL client has it: nothing of skillc's is in between."""
    if is_postgres(url):
        connection = psycopg.connect(url, autocommit=True)
    else:
        path = url.removeprefix("sqlite:///")
        connection = sqlite3.connect(path, isolation_level=None, timeout=60)
    with closing(connection):
        yield connection


def sql(url, statement):
    with plain_connection(url) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


def tamper(url, statement):
    """Does what only someone who can switch the triggers off could."""
    if is_postgres(url):
        sql(url, f"SET session_replication_role = replica; {statement}")
        return
    for (name,) in sql(url, "SELECT name FROM sqlite_master WHERE type = 'trigger'"):
        sql(url, f"DROP TRIGGER {name}")
    sql(url, statement)


@contextmanager
def without_triggers(url):
    """A connection without triggers, whose changes `verify` sees and which are then undone."""
    with opened(url) as db:
        db.snapshot = nullcontext
        db.rows("BEGIN")
        if is_postgres(url):
            db.rows("SET LOCAL session_replication_role = replica")
        else:
            for row in db.rows("SELECT name FROM sqlite_master WHERE type = 'trigger'"):
                db.rows(f"DROP TRIGGER {row['name']}")
        yield db


def new_supabase(postgres):
    url = postgres.create_database()
    sql(url, SUPABASE)
    return url


def small_bundle(version=1, code="ANSWER = 42\n", skill="notes", title="Notes", **handlers):
    document = {
        "openapi": "3.1.0",
        "info": {"title": title, "version": "1"},
        "x-skill": {"id": skill, "version": version},
        "paths": {},
    }
    return Bundle.build(
        read_contract(document),
        parsed={"version": version},
        settings={},
        sources={},
        templates={},
        handlers={"handlers.py": code.encode(), **handlers},
        generated={"openapi.json": json.dumps(document).encode()},
    )


def stock(url, approved=(1, 2, 3), unapproved=()):
    with opened(url) as db:
        for version in (*approved, *unapproved):
            versions.store(db, bundle := small_bundle(version), "releaser")
            if version in approved:
                versions.approve(db, bundle, "reviewer")


def active(url):
    return [version for (version,) in sql(url, "SELECT version FROM skills WHERE active_flag")]


def switches(url):
    query = "SELECT event, version FROM skillc_history WHERE event LIKE '%activated' ORDER BY id"
    return sql(url, query)


def greeter_spec(version=1, **skill):
    """Strict, with one operation."""
    text = {"type": "string", "maxLength": 100}

    def content(name):
        schema = {
            "type": "object",
            "required": [name],
            "additionalProperties": False,
            "properties": {name: text},
        }
        return {"application/json": {"schema": schema}}

    operation = {
        "operationId": "greet",
        "summary": "Greets someone.",
        "description": "Use it to say hello.",
        "requestBody": {"required": True, "content": content("name")},
        "responses": {"200": {"description": "The greeting.", "content": content("text")}},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Greeter", "version": "1"},
        "x-skill": {"version": version, **skill},
        "paths": {"/greetings": {"post": operation}},
    }


def greeter_handlers(word):
    return (
        f'async def greet(request, ctx):\n    return {{"text": f"{word}, {{request.body.name}}"}}\n'
    )


@asynccontextmanager
async def relay(postgres_url):
    """A proxy at `url` for the server. While `is_silent` is set, it drops all data."""
    port = postgres_url.rpartition(":")[2].partition("/")[0]
    link, tasks = SimpleNamespace(is_silent=False), []

    async def carry(reader, writer):
        while data := await reader.read(65536):
            if not link.is_silent:
                writer.write(data)
        writer.close()

    async def accept(reader, writer):
        tasks.append(asyncio.current_task())
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(carry(reader, to_server), carry(from_server, writer))

    async with await asyncio.start_server(accept, "127.0.0.1", 0) as server:
        link.url = postgres_url.replace(f":{port}/", f":{server.sockets[0].getsockname()[1]}/")
        yield link
        await asyncio.gather(*tasks, return_exceptions=True)
