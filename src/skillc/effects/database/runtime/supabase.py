"""The parts of a Supabase database that policies rely on, for scratch databases."""

import re

from psycopg.sql import Identifier

from skillc.core.contract.model import Database
from skillc.core.sql import statements

_ROLES = {"anon": "", "authenticated": "", "service_role": " BYPASSRLS"}
_OBJECTS = ("SCHEMAS", "TABLES", "SEQUENCES")
_AUTH_SCHEMA = """
CREATE SCHEMA auth;
CREATE TABLE auth.users (
    id uuid PRIMARY KEY, email text, phone text, instance_id uuid, aud text, role text,
    raw_user_meta_data jsonb, raw_app_meta_data jsonb, encrypted_password text,
    created_at timestamptz, updated_at timestamptz, deleted_at timestamptz,
    invited_at timestamptz, last_sign_in_at timestamptz, banned_until timestamptz,
    email_confirmed_at timestamptz, phone_confirmed_at timestamptz,
    confirmed_at timestamptz
        GENERATED ALWAYS AS (least(email_confirmed_at, phone_confirmed_at)) STORED,
    confirmation_token text, confirmation_sent_at timestamptz,
    recovery_token text, recovery_sent_at timestamptz,
    email_change text, email_change_token_new text, email_change_sent_at timestamptz,
    is_super_admin boolean, is_sso_user boolean NOT NULL DEFAULT false,
    is_anonymous boolean NOT NULL DEFAULT false
);
CREATE FUNCTION auth.jwt() RETURNS jsonb STABLE LANGUAGE sql
    AS $$ SELECT nullif(current_setting('request.jwt.claims', true), '')::jsonb $$;
CREATE FUNCTION auth.uid() RETURNS uuid STABLE LANGUAGE sql
    AS $$ SELECT (auth.jwt() ->> 'sub')::uuid $$;
CREATE FUNCTION auth.role() RETURNS text STABLE LANGUAGE sql AS $$ SELECT auth.jwt() ->> 'role' $$;
CREATE FUNCTION auth.email() RETURNS text STABLE LANGUAGE sql
    AS $$ SELECT auth.jwt() ->> 'email' $$;
GRANT USAGE ON SCHEMA auth TO PUBLIC;
"""
_USES_AUTH = re.compile(r"\bauth\.(uid|jwt|role|email|users)\b", re.IGNORECASE)
_CREATES_AUTH = re.compile(r"\bCREATE SCHEMA (IF NOT EXISTS )?auth\b", re.IGNORECASE)
_CREATED_ROLE = re.compile(r"\bCREATE (?:ROLE|USER) (\w+)", re.IGNORECASE)


def setup_sql(database: Database) -> str:
    """What to run before the schema file. It leaves out whatever that file creates itself."""
    found = statements(database.ddl)
    schema = "; ".join(statement.text() for statement in found).replace('"', "")
    texts = (schema, *(query.sql for query in database.queries.values()))
    if database.role is None and not any(map(_USES_AUTH.search, texts)):
        return ""
    roles = ({database.role: ""} if database.role else {}) | _ROLES
    own = {name.lower() for name in _CREATED_ROLE.findall(schema)} | {"postgres"}
    created = {name: Identifier(name).as_string() for name in roles if name.lower() not in own}
    sql = [f"CREATE ROLE {quoted}{roles[name]};" for name, quoted in created.items()]
    if not _CREATES_AUTH.search(schema):
        sql.append(_AUTH_SCHEMA)
    # A schema file that grants privileges is tested with exactly those.
    if database.role in created and not any(one.words[0] == "grant" for one in found):
        role = created[database.role]
        sql += [
            f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {objects} TO {role};" for objects in _OBJECTS
        ]
    return "\n".join(sql)
