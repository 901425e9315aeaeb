"""The parts of a Supabase database that policies rely on, for scratch databases."""

import re
from collections.abc import Sequence

from psycopg.sql import Identifier

from skillc.core.contract.model import Database
from skillc.core.sql_script import Command, Script, commands
from skillc.core.supabase import AUTH_SCHEMA, CREATES_AUTH, USES_AUTH

_ROLES = {"anon": "", "authenticated": "", "service_role": " BYPASSRLS"}
_OBJECTS = ("SCHEMAS", "TABLES", "SEQUENCES")
_PREINSTALLED = {
    "uuid-ossp": r"\buuid_generate_v",
    "pgcrypto": r"\b(crypt|digest|hmac|gen_random_bytes|pgp_\w+) ?\(",
}
_EXTENSION = 'CREATE SCHEMA IF NOT EXISTS extensions; CREATE EXTENSION "{}" SCHEMA extensions;'
_CREATED_ROLE = re.compile(r"\bCREATE (?:ROLE|USER) (\w+)", re.IGNORECASE)


def setup_sql(database: Database, found: Sequence[Command]) -> str:
    """What to run before the schema. It leaves out whatever the schema creates itself."""
    schema = "; ".join(command.text for command in found).replace('"', "")
    texts = (schema, *(query.sql for query in database.queries.values()))
    if database.role is None and not any(map(USES_AUTH.search, texts)):
        return ""
    roles = ({database.role: ""} if database.role else {}) | _ROLES
    own = {name.lower() for name in _CREATED_ROLE.findall(schema)} | {"postgres"}
    created = {name: Identifier(name).as_string() for name in roles if name.lower() not in own}
    sql = [f"CREATE ROLE {quoted}{roles[name]};" for name, quoted in created.items()]
    if not CREATES_AUTH.search(schema):
        sql.append(AUTH_SCHEMA)
        sql += [
            _EXTENSION.format(name)
            for name, calls in _PREINSTALLED.items()
            if name not in schema and any(re.search(calls, text, re.IGNORECASE) for text in texts)
        ]
    # A schema file that grants privileges is tested with exactly those.
    verbs = {command.words[0] for command in commands(Script("", database.ddl))}
    if database.role in created and "grant" not in verbs:
        role = created[database.role]
        sql += [
            f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {objects} TO {role};" for objects in _OBJECTS
        ]
    return "\n".join(sql)
