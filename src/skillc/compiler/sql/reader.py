"""Follows a schema's commands, in their order, into a catalog."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from skillc.compiler.sql.catalog import DEFAULT_SCHEMA, Catalog, Name, Table, View
from skillc.compiler.sql.ddl.cursor import (
    Cursor,
    SchemaError,
    Written,
    inner_commands,
    is_name,
    search_path,
    unquoted,
)
from skillc.compiler.sql.ddl.mentions import mentions
from skillc.compiler.sql.ddl.tables import Constraint, TableState, is_constraint, keeps_columns
from skillc.compiler.sql.ddl.types import Types
from skillc.core.diagnostics import suggestion
from skillc.core.sql_script import Command, Script, commands
from skillc.core.supabase import AUTH_SCHEMA, CREATES_AUTH, USES_AUTH

_OTHER_COMMANDS = frozenset(
    """abort analyse analyze attach begin call checkpoint close cluster comment commit copy
    deallocate declare delete detach discard end execute explain fetch grant import insert listen
    load lock merge notify pragma prepare reassign refresh reindex release replace reset revoke
    rollback savepoint security select set show start table truncate update vacuum values with
    (""".split()  # noqa: SIM905
)
_OTHER_KINDS = frozenset(
    """access aggregate cast collation conversion data database default domain event extension
    function group index language large operator owned policy procedure publication role routine
    rule schema sequence server statistics subscription system table tablespace text transform
    trigger type user view""".split()  # noqa: SIM905
)


def read_catalog(script: str) -> Catalog:
    """For a schema whose errors were reported before."""
    return read_schema(list(commands(Script("", script))))[0]


def read_schema(
    schema: Sequence[Command], queries: Iterable[str] = ()
) -> tuple[Catalog, list[SchemaError]]:
    """Adds Supabase's `auth` tables if the schema or the queries use them."""
    texts = [script.text for script in dict.fromkeys(one.script for one in schema)]
    reader, errors, script = _Reader(), [], None
    if any(map(USES_AUTH.search, (*texts, *queries))) and not any(map(CREATES_AUTH.search, texts)):
        schema = [*commands(Script("", AUTH_SCHEMA)), *schema]
    for command in schema:
        if command.script is not script:
            reader.path[:], script = [DEFAULT_SCHEMA], command.script
        try:
            reader.read(command)
        except SchemaError as error:
            errors.append(error)
    return reader.finish(), errors


class _Reader:
    def __init__(self) -> None:
        self.path = [DEFAULT_SCHEMA]
        self._catalog = Catalog()
        self._types = Types(self._catalog, self.path)
        self._states: dict[Table, TableState] = {}
        self._indexed: dict[str, TableState] = {}
        self._dependents: dict[Table, list[Table]] = {}
        """The views and the partitions that are dropped with a table."""
        self._functions: dict[str, Command] = {}
        self._temporary: set[str] = set()

    def finish(self) -> Catalog:
        self._types.finish()
        for table in self._catalog.tables.values():
            self._states[table].finish()
        return self._catalog

    def read(self, command: Command) -> None:
        cursor = Cursor(command)
        if command.words[0] == "\\":
            if command.words[1:2] in (["i"], ["ir"], ["include"], ["include_relative"]):
                raise cursor.error("skillc does not follow \\i", "list the files in `schema`")
            return
        _check_closed(command)
        verb = cursor.next()
        if verb in ("create", "alter", "drop"):
            place, (kind, modifiers) = cursor.copy(), cursor.kind()
            if kind not in _OTHER_KINDS:
                raise place.error(f"{verb.upper()} {kind.upper()} is not SQL", "correct it")
            if verb == "create":
                self._create(kind, modifiers, cursor)
            else:
                (self._alter if verb == "alter" else self._drop)(kind, cursor)
        elif verb == "do":
            self._run_block(command, command)
        elif verb not in _OTHER_COMMANDS:
            raise Cursor(command).unexpected("an SQL command")
        elif verb in ("set", "reset", "select", "call"):
            self.path[:] = search_path(command) or self.path
            for one in mentions(command):
                if one.kind == "function" and one.name in self._functions:
                    self._run_block(self._functions[one.name], command)
            if verb == "select" and cursor.until(("into",)) and cursor.take("into"):
                cursor.take("table")
                self._add(Table(self._new_name(cursor.qualified()), is_followed=False))

    def _new_name(self, written: Written) -> Name:
        return Name(written[0] or self.path[0], written[1])

    def _find(self, written: Written) -> TableState | None:
        schema, name = written
        found = (
            self._catalog.tables.get(Name(s, name)) for s in ([schema] if schema else self.path)
        )
        return next((self._states[table] for table in found if table), None)

    def _add(self, table: Table) -> TableState:
        self._catalog.tables[table.name] = table
        state = self._states[table] = TableState(table, self._types.read, self._find)
        return state

    def _create(self, kind: str, modifiers: set[str], cursor: Cursor) -> None:
        cursor.take("concurrently")
        may_exist = cursor.take("if", "not", "exists")
        if kind == "index" and "unique" in modifiers:
            return self._create_unique_index(cursor)
        if kind not in ("table", "view", "type", "domain", "function", "procedure", "aggregate"):
            return None
        place, name = cursor.copy(), self._new_name(cursor.qualified())
        old = self._catalog.tables.get(name)
        if modifiers & {"temp", "temporary"}:
            self._temporary.add(name.name)
        elif kind == "table" and not (old and may_exist):
            if old and old.is_followed and not old.view:
                raise place.error(f"the table {name} exists already", "drop or alter the first one")
            state = self._add(Table(name, is_followed="virtual" not in modifiers))
            try:
                self._create_table(state, cursor)
            except SchemaError:
                state.table.is_followed = False  # So one mistake gives one error.
                raise
        elif kind == "view" and not (old and may_exist):
            self._create_view(old if old and old.view else self._add(Table(name)).table, cursor)
            self._catalog.tables[name].is_followed = "recursive" not in modifiers
        elif kind == "type" and cursor.take("as", "enum"):
            self._types.create_enum(name, cursor)
        elif kind == "domain":
            self._types.create_domain(name, cursor)
        elif kind in ("function", "procedure", "aggregate"):
            self._functions[name.name] = cursor.command
            self._catalog.functions.add(name.name.lower())
            self._catalog.function_texts.setdefault(name.name, []).append(cursor.command.text)
        return None

    def _create_table(self, state: TableState, cursor: Cursor) -> None:
        parents = [cursor.qualified()] if cursor.take("partition", "of") else []
        items = list(cursor.group().items()) if cursor.word == "(" else None
        if cursor.take("inherits"):
            parents += (item.qualified() for item in cursor.group().items())
        if (items is None and not parents) or cursor.copy().until(("as",)).end < cursor.end:
            state.table.is_followed = False
            return
        if cursor.word in ("create", "alter", "insert"):
            raise cursor.unexpected("a semicolon")
        for parent in map(self._find, parents):
            state.table.is_followed &= parent is not None
            if parent:
                state.copy_from(parent, defaults=True, checks=True)
                self._adopt(parent, state)
        later: list[Callable[[], None]] = []
        for item in items or ():
            if is_constraint(item):
                later.append(partial(state.add_constraint, item))
            elif item.take("like"):
                self._copy_like(state, item)
            else:
                later += state.add_column(item, may_exist=bool(parents))
        for step in later:
            step()

    def _adopt(self, parent: TableState, child: TableState) -> None:
        if not _descends(parent, child):
            parent.children.append(child)
            self._dependents.setdefault(parent.table, []).append(child.table)

    def _copy_like(self, state: TableState, item: Cursor) -> None:
        model, options = self._find(item.qualified()), set(item.rest)
        if model is None or "excluding" in options:
            state.table.is_followed = False
            return
        defaults, checks = (bool(options & {"all", one}) for one in ("defaults", "constraints"))
        state.copy_from(model, defaults=defaults, checks=checks)
        for one in model.constraints.values() if options & {"all", "indexes"} else ():
            if one.kind in ("pkey", "key"):
                key = Constraint(one.kind, [state.table.columns[c.name] for c in one.columns])
                state.constraints[state.default_name(key)] = key

    def _create_view(self, view: Table, cursor: Cursor) -> None:
        names = [item.name() for item in cursor.group().items()] if cursor.word == "(" else []
        options = cursor.until(("as",))
        if not cursor.take("as"):
            raise cursor.unexpected("AS")
        if cursor.rest[-1:] == ["data"] or cursor.rest[-2:] == ["check", "option"]:
            with suppress(ValueError):
                cursor.end -= 1 + cursor.rest[:-5:-1].index("with")
        tables = {}
        for one in mentions(cursor.command):
            if one.kind == "relation" and (state := self._find((one.schema, one.name))):
                written = Name(one.schema or DEFAULT_SCHEMA, one.name)
                tables[written] = state.table, dict(state.table.columns)
                self._dependents.setdefault(state.table, []).append(view)
        view.view = View(cursor.text, tuple(names), tables, _is_invoker(options))

    def _create_unique_index(self, cursor: Cursor) -> None:
        name = None if cursor.word == "on" else cursor.qualified()[1]
        cursor.take("on")
        cursor.take("only")
        state, _ = self._find(cursor.qualified()), cursor.until(("(",))
        items = list(cursor.group().items())
        is_plain = all(item.rest[1:] in ([], ["asc"], ["desc"]) for item in items)
        if state and not state.table.view and is_plain and "where" not in cursor.rest:
            index = Constraint("key", [state.column(item) for item in items])
            name = name or state.default_name(Constraint("idx", index.columns))
            state.indexes[name], self._indexed[name] = index, state

    def _alter(self, kind: str, cursor: Cursor) -> None:
        may_lack = cursor.take("if", "exists")
        only = cursor.take("only")
        if kind in ("table", "view") and cursor.word != "all":
            self._alter_table(cursor, may_lack, only)
        elif kind in ("type", "domain") and (own := self._types.find(*cursor.qualified())):
            self._types.alter(own, cursor)
        elif kind == "index" and cursor.rest[-3:-1] == ["rename", "to"]:
            old, new = cursor.qualified()[1], unquoted(cursor.rest[-1])
            if (state := self._indexed.pop(old, None)) and old in state.indexes:
                state.indexes[new], self._indexed[new] = state.indexes.pop(old), state
        elif kind == "function" and cursor.rest[-3:-1] == ["rename", "to"]:
            old, new, texts = (
                cursor.qualified()[1],
                unquoted(cursor.rest[-1]),
                self._catalog.function_texts,
            )
            self._catalog.functions.add(new.lower())
            texts[new] = [*texts.get(new, ()), *texts.get(old, ())]
        elif kind == "schema" and cursor.rest[1:3] == ["rename", "to"]:
            old, new = cursor.name(), unquoted(cursor.rest[-1])
            for table in [one for name, one in self._catalog.tables.items() if name.schema == old]:
                self._move(table, table.name._replace(schema=new))
            for own in self._types.in_schema(old):
                self._types.move(own, own.name._replace(schema=new))

    def _alter_table(self, cursor: Cursor, may_lack: bool, only: bool) -> None:
        place, written = cursor.copy(), cursor.qualified()
        cursor.take("*")
        if (state := self._find(written)) is None:
            # It may be a sequence or an index, or belong to an extension or to the platform.
            name = self._new_name(written)
            is_known = may_lack or name.name in self._temporary or not self._catalog.is_complete
            is_harmless = cursor.take("rename", "to") or keeps_columns(cursor)
            if name.schema == DEFAULT_SCHEMA and not is_known and not is_harmless:
                hint = suggestion(str(name), map(str, self._catalog.tables))
                raise place.error(f"there is no table {name} at this point", hint)
        elif cursor.take("rename", "to"):
            self._move(state.table, state.table.name._replace(name=cursor.name()))
        elif cursor.take("set", "schema"):
            self._move(state.table, state.table.name._replace(schema=cursor.name()))
        elif cursor.take("attach", "partition"):
            if child := self._find(cursor.qualified()):
                self._adopt(state, child)
        elif cursor.take("detach", "partition"):
            if (child := self._find(cursor.qualified())) in state.children and child:
                state.children.remove(child)
                self._dependents[state.table].remove(child.table)
        elif state.table.view:
            state.table.is_followed &= cursor.word != "rename"
            if {"security_invoker", '"security_invoker"'}.intersection(cursor.rest):
                is_invoker = cursor.word == "set" and _is_invoker(cursor)
                state.table.view = replace(state.table.view, is_security_invoker=is_invoker)
        else:
            # PostgreSQL drops first and adds constraints last, whatever the written order.
            for action in sorted(
                cursor.items(), key=lambda a: (a.word != "drop", keeps_columns(a))
            ):
                if action.word == "inherit" and (
                    parent := self._find(Cursor(action.command, action.at + 1).qualified())
                ):
                    self._adopt(parent, state)
                state.table.is_followed &= action.rest[:2] != ["no", "inherit"]
                state.alter(action, only=only)

    def _move(self, table: Table, name: Name) -> None:
        del self._catalog.tables[table.name]
        table.name, self._catalog.tables[name] = name, table

    def _drop(self, kind: str, cursor: Cursor) -> None:
        cursor.take("concurrently")
        cursor.take("if", "exists")
        cascades = cursor.rest[-1:] == ["cascade"]
        if kind not in ("table", "view", "type", "domain", "index", "schema"):
            return
        for written in [item.qualified() for item in cursor.items()]:
            types = self._types.in_schema(written[1]) if kind == "schema" else []
            if kind in ("table", "view") and (state := self._find(written)):
                self._drop_table(state.table, cascades)
            elif kind == "index" and (state := self._indexed.pop(written[1], None)):
                state.indexes.pop(written[1], None)
            elif kind == "schema":
                for name in [one for one in self._catalog.tables if one.schema == written[1]]:
                    if name in self._catalog.tables:
                        self._drop_table(self._catalog.tables[name], cascades)
            elif kind in ("type", "domain") and (own := self._types.find(*written)):
                types = [own]
            for own in types:
                self._types.drop(own)
                for state in self._states.values() if cascades else ():
                    for column in list(state.table.columns.values()):
                        if column.type and own in (column.type.enum, column.type.domain):
                            state.drop_column(column)

    def _drop_table(self, table: Table, cascades: bool) -> None:
        if self._catalog.tables.get(table.name) is table:
            del self._catalog.tables[table.name]
        for other in self._dependents.pop(table, ()):
            # A view may have been replaced since. SQLite keeps one whose table is dropped.
            used = [one for one, _ in other.view.tables.values()] if other.view else []
            if not other.view or (cascades and table in used):
                self._drop_table(other, cascades)
            elif table in used:
                other.is_followed = False

    def _run_block(self, block: Command, call: Command) -> None:
        """A block may or may not run each of its commands, so what they change is unknown."""
        for inner in inner_commands(block):
            for at, word in enumerate(inner.words):
                if word in ("create", "alter", "drop"):
                    with suppress(SchemaError):
                        self._suppose(Cursor(inner, at), call)

    def _suppose(self, cursor: Cursor, call: Command) -> None:
        verb, (kind, modifiers) = cursor.next(), cursor.kind()
        while cursor.word in ("if", "not", "exists", "only"):
            cursor.next()
        if kind in ("type", "domain"):
            own = self._types.find(*cursor.copy().qualified())
            if own is None and verb == "create":  # No column can have the type unless this ran.
                self._create(kind, modifiers, cursor)
            elif own and verb != "create" and "owner" not in cursor.rest:
                self._types.lose(own)
        elif kind in ("table", "view") and not modifiers & {"temp", "temporary"}:
            name = cursor.until({"(", "as", "partition", *_ACTIONS})
            if verb == "alter" and cursor.word and all(map(keeps_columns, cursor.copy().items())):
                if cursor.take("disable", "row"):
                    one = None if "%" in name.rest else self._find(name.qualified())
                    for state in [one] if one else self._states.values():
                        state.table.has_row_security = False
                return
            if not name.word or "%" in name.rest or name.rest[-1].endswith((".", "_")):
                self._suppose_any(verb, call)
                return
            names = [item.qualified() for item in name.items()]
            names += [(names[0][0], cursor.name())] if cursor.take("rename", "to") else []
            for written in names:
                state = self._find(written) or self._add(Table(self._new_name(written)))
                state.table.is_followed = False

    def _suppose_any(self, verb: str, call: Command) -> None:
        """The name is computed: from strings that name tables, if there are any."""
        if verb == "create":
            self._catalog.is_complete = False
            return
        texts = (one.words[0] for one in inner_commands(call) if len(one.words) == 1)
        named = [state for text in texts if is_name(text) and (state := self._find((None, text)))]
        for state in named or self._states.values():
            state.table.is_followed = False


_ACTIONS = frozenset(
    {"add", "alter", "drop", "rename", "set", "owner", "enable", "disable", "force", "replica"}
)


def _descends(table: TableState, ancestor: TableState) -> bool:
    return table is ancestor or any(_descends(table, child) for child in ancestor.children)


def _is_invoker(options: Cursor) -> bool:
    words = [word.strip("'\"").lower() for word in options.rest]
    if "security_invoker" not in words:
        return False
    after = words[words.index("security_invoker") + 1 :]
    return after[:1] != ["="] or any(word in ("true", "on", "yes", "1") for word in after[1:2])


def _check_closed(command: Command) -> None:
    opened = []
    for at, word in enumerate(command.words):
        if word in ("'", '"') or (word == "$" and "$" in command.words[at + 1 : at + 2]):
            raise Cursor(command, at).error("this quote is not closed", "close it")
        if word == "(":
            opened.append(at)
        elif word == ")" and not opened:
            raise Cursor(command, at).error("this bracket closes none", "remove it")
        elif word == ")":
            opened.pop()
    if opened:
        raise Cursor(command, opened[-1]).error("this bracket is not closed", "close it")
