"""Gives a scratch database the whole schema, also what the contract leaves out."""

import io
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from skillc.core.contract.model import Database
from skillc.core.errors import SkillcError
from skillc.core.migrations import migration_files, up_steps
from skillc.core.sql import script_statements, stay_in_one_file
from skillc.core.sql_script import Command, Script, commands
from skillc.runtime.db.connection import Connection, SqlError
from skillc.runtime.db.sqlite import SqliteConnection

# These depend on the server or the platform. If one matters, a later command fails.
_OPTIONAL = re.compile(
    r"(SET|LOCK|COMMENT|SECURITY LABEL|\w+ (EXTENSION|PUBLICATION|DATABASE|EVENT TRIGGER))\b"
    r"|CREATE SCHEMA\b|(GRANT|REVOKE) \w+ ON FUNCTION\b",
    re.IGNORECASE,
)
_TRANSACTION = frozenset({"begin", "start", "commit", "end", "rollback", "savepoint", "release"})
# Supabase keeps extensions in a schema of that name.
_SEARCH_PATH = 'SET search_path = "$user", public, extensions'
_MISSING = re.compile(r'(role|schema) "(.+)" does not exist')


class ScratchSchema:
    def __init__(self, database: Database, project_root: Path | None) -> None:
        """Without the project's folder there is only what the contract has."""
        own = list(commands(Script("the schema", database.ddl)))
        self._database, self._needed = database, {command.text for command in own}
        self._commands = own
        if project_root and database.migrations:
            scripts = dict.fromkeys(_scripts(project_root, database))
            self._commands = [command for script in scripts for command in commands(script)]

    def apply_to_sqlite(self, connection: SqliteConnection) -> list[str]:
        """Returns a notice if it skipped a command. Raises SkillcError."""

        def run(command: Command) -> None:
            for sql in script_statements(command.text):
                connection.execute(sql)

        connection.set_authorizer(stay_in_one_file)
        connection.begin(writes=True)
        notices = self._apply(run)
        connection.commit()
        return notices

    def apply_to_postgres(self, connection: Connection) -> list[str]:
        """Returns a notice if it skipped a command. Raises SkillcError."""
        from skillc.effects.database.runtime.supabase import setup_sql

        script = None

        def run(command: Command) -> None:
            nonlocal script
            if command.script is not script:
                script = command.script
                connection.script(f"RESET ALL; {_SEARCH_PATH}")
            _run_on_postgres(connection, command)

        connection.script(setup_sql(self._database, self._commands))
        notices = self._apply(run)
        if connection.in_transaction:
            connection.script("COMMIT")
        connection.script("RESET ROLE")
        if connection.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'extensions'"):
            connection.script("GRANT USAGE ON SCHEMA extensions TO PUBLIC")
            connection.script(f"ALTER ROLE CURRENT_USER {_SEARCH_PATH}")
        return notices

    def _apply(self, run: Callable[[Command], None]) -> list[str]:
        skipped: list[str] = []
        for command in (one for one in self._commands if one.words[0] != "\\"):
            try:
                run(command)
            except SqlError as error:
                problem = f"{error.detail} ({command.place})"
                if command.text in self._needed and not _OPTIONAL.match(command.text):
                    earlier = f"; before that, {skipped[0]}" if skipped else ""
                    raise SkillcError(f"the schema failed: {problem}{earlier}") from None
                skipped.append(problem)
        count = f"the scratch database skipped {len(skipped)} of the schema's statements"
        return [f"{count}; the first: {problem}" for problem in skipped[:1]]


def _scripts(root: Path, database: Database) -> Iterator[Script]:
    for named in (root / name for name in database.migrations):
        for path in migration_files(named) if named.is_dir() else [named]:
            data = path.read_bytes()
            text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), "replace").read()
            yield Script(path.relative_to(root).as_posix(), up_steps(text))


def _run_on_postgres(connection: Connection, command: Command) -> None:
    """Creates the roles and the schemas that it takes for granted, such as a dump's owners."""
    created = set()
    while True:
        is_guarded = connection.in_transaction and command.words[0] not in _TRANSACTION
        try:
            connection.script("SAVEPOINT skillc;" * is_guarded + command.source)
        except SqlError as error:
            if is_guarded:
                connection.script("ROLLBACK TO skillc")
            missing = _MISSING.match(error.detail)
            if not missing or missing[0] in created:
                raise
            created.add(missing[0])
            name = missing[2].replace('"', '""')
            connection.script(f'CREATE {missing[1]} "{name}"')
        else:
            return
