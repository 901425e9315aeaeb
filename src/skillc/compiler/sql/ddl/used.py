"""Picks the commands of a schema that a skill's queries depend on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from skillc.compiler.sql.catalog import DEFAULT_SCHEMA
from skillc.compiler.sql.ddl.cursor import Cursor, inner_commands, search_path
from skillc.compiler.sql.ddl.mentions import KINDS, Mention, mentions, subjects
from skillc.core.sql_script import Command, Script, commands

_SETUP = frozenset({"extension", "schema", "role", "user", "default", "operator", "cast", "text"})
_ANY_TABLE = Mention("any", DEFAULT_SCHEMA, "")


def used_sql(schema: Sequence[Command], queries: Iterable[str]) -> str:
    """A script that creates what the queries use, with its policies, triggers and functions."""
    chosen = _Selection(schema).needed_by(queries)
    last, files = max(chosen, default=-1), {schema[at].script.name for at in chosen}
    lines, has_settings, file = [], False, None
    for at, command in enumerate(schema[: last + 1]):
        is_setting = _is_setting(command) and command.script.name in files
        if at in chosen or is_setting or _is_setup(command):
            if has_settings and command.script.name != file:
                lines.append("RESET ALL")
                has_settings = False
            lines.append(command.text)
            has_settings, file = has_settings or is_setting, command.script.name
    return "".join(f"{line};\n" for line in lines)


def _is_setting(command: Command) -> bool:
    return command.words[0] in ("set", "reset") or "set_config" in command.words[:4]


def _is_setup(command: Command) -> bool:
    """Whether it belongs to no table, and a later command may need it."""
    verb = command.words[0]
    if verb in ("grant", "revoke"):
        return not subjects(Cursor(command))
    return verb in ("create", "alter", "drop") and Cursor(command, 1).kind()[0] in _SETUP


class _Selection:
    def __init__(self, schema: Sequence[Command]) -> None:
        self._schema = schema
        self._paths: list[list[str]] = []
        self._subjects: list[list[Mention]] = []
        self._changes: defaultdict[Mention, list[int]] = defaultdict(list)
        path, script = [DEFAULT_SCHEMA], None
        for at, command in enumerate(schema):
            if command.script is not script:
                path, script = [DEFAULT_SCHEMA], command.script
            if _is_setting(command):
                path = search_path(command) or path
            self._paths.append(path)
            self._subjects.append(list(_placed(self._changed_by(command, path), path)))
            for subject in self._subjects[at]:
                self._changes[subject].append(at)

    def needed_by(self, queries: Iterable[str]) -> set[int]:
        """An object counts up to a place in the schema.

        The target of a foreign key only has to exist, so its later changes do not count.
        """
        named = (m for sql in queries for one in commands(Script("", sql)) for m in mentions(one))
        waiting = [
            (one, len(self._schema)) for one in _placed([*named, _ANY_TABLE], [DEFAULT_SCHEMA])
        ]
        chosen: set[int] = set()
        reached: dict[Mention, int] = {}
        while waiting:
            subject, until = waiting.pop()
            if reached.get(subject, -1) >= until:
                continue
            reached[subject] = until
            for at in (at for at in self._changes.get(subject, ()) if at <= until):
                chosen.add(at)
                for one in (*self._subjects[at], *self._named_by(at)):
                    is_target = one.kind == "reference"
                    waiting.append(
                        (one._replace(kind="relation"), at) if is_target else (one, until)
                    )
        return chosen

    def _named_by(self, at: int) -> Iterator[Mention]:
        command, path = self._schema[at], self._paths[at]
        parts = [command]
        if command.words[0] == "do" or KINDS.get(Cursor(command, 1).kind()[0]) == "function":
            parts += inner_commands(command)
            path = [*path, *(search_path(command) or ())]
        return _placed((one for part in parts for one in mentions(part)), path)

    def _changed_by(self, command: Command, path: list[str]) -> Iterator[Mention]:
        yield from subjects(Cursor(command))
        blocks = [command] if command.words[0] == "do" else []
        if command.words[0] in ("select", "call"):
            called = (one for one in _placed(mentions(command), path) if one.kind == "function")
            blocks = [self._schema[at] for one in called for at in self._changes.get(one, ())]
        is_computed = False
        for inner in (inner for block in blocks for inner in inner_commands(block)):
            for at, word in enumerate(inner.words):
                if word in ("create", "alter", "drop", "grant", "revoke", "insert", "update"):
                    yield from (found := subjects(Cursor(inner, at)))
                    is_computed |= not found and at == 0 and "%" in inner.words
        if is_computed:  # The names may stand in strings. If not, it may change any table.
            texts = (inner.words for inner in inner_commands(command) if len(inner.words) == 1)
            named = _placed((Mention("relation", None, words[0]) for words in texts), path)
            yield from [one for one in named if one in self._changes] or [_ANY_TABLE]


def _placed(found: Iterable[Mention], path: list[str]) -> Iterator[Mention]:
    """A name without a schema stands for that name in each schema of the search path."""
    for one in found:
        yield from [one] if one.schema else (one._replace(schema=schema) for schema in path)
