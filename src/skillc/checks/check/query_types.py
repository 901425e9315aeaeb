"""Has a scratch PostgreSQL describe a skill's queries, and compares that with what was inferred."""

from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path

import psycopg
from psycopg.rows import dict_row

from skillc.compiler.spec.model import Spec
from skillc.compiler.sql.catalog import SqlType
from skillc.compiler.sql.resolve import Resolved
from skillc.compiler.sql.values import INTEGERS, NUMBERS, TEXTS
from skillc.core.contract.model import Query
from skillc.core.diagnostics import Diagnostic
from skillc.core.errors import SkillcError
from skillc.core.sql import Placeholder, Statement, column_positions
from skillc.effects.database.compiler.declared_types import sql_name
from skillc.effects.database.compiler.inference import inference_of
from skillc.effects.database.declaration import is_inferred
from skillc.effects.database.runtime.queries import DeclaredQuery
from skillc.effects.database.runtime.scratch_postgres import ScratchPostgres
from skillc.effects.database.runtime.scratch_schema import ScratchSchema
from skillc.runtime import db
from skillc.runtime.db.connection import Row, SqlError
from skillc.runtime.db.postgres_statements import StatementTyper, describe
from skillc.runtime.db.postgres_types import SqlTypes

_RULE = "query-described"
_HINT = "declare it in the query, with the type that PostgreSQL gives"
# The types of each group have the same values in a handler.
_GROUPS = (INTEGERS, TEXTS, ("float4", "float8"), ("timestamp", "timestamptz"), ("json", "jsonb"))


def described_differently(spec: Spec, project_root: Path | None = None) -> Iterator[Diagnostic]:
    """Nothing is run, except the schema. Raises SkillcError if PostgreSQL does not start."""
    database = spec.contract.database
    assert database is not None
    with (
        ScratchPostgres() as cluster,
        psycopg.connect(
            cluster.url(), autocommit=True, cursor_factory=psycopg.RawCursor, row_factory=dict_row
        ) as raw,
    ):
        try:
            with closing(db.connect(cluster.url())) as connection:
                ScratchSchema(database, project_root).apply_to_postgres(connection)
        except SkillcError as error:
            message = f"no query was described, since {error}"
            hint = "correct the schema, or install the extension that it needs"
            yield spec.diagnostic(_RULE, message, "/x-skill/database/schema", "warning", hint)
            return
        judge = _Judge(raw, database.dialect == "portable")
        for name, resolved in inference_of(spec).queries.items():
            query = database.queries[name]
            if set(resolved.parameters) <= query.params.keys():  # Lint reports the others.
                for message, hint in judge.differences(
                    DeclaredQuery(spec.contract, query), query, resolved
                ):
                    yield spec.diagnostic(
                        _RULE, f"query {name} {message}", f"{query.pointer}/sql", hint=hint
                    )


class _Judge:
    def __init__(self, raw: psycopg.Connection[Row], is_portable: bool) -> None:
        self._raw, self._types, self._is_portable = raw, SqlTypes(raw), is_portable

    def differences(
        self, bound: DeclaredQuery, query: Query, resolved: Resolved
    ) -> Iterator[tuple[str, str]]:
        try:
            with self._raw.transaction():
                typed = StatementTyper(self._raw, self._types, bound, self._is_portable).typed()
        except SqlError as error:
            yield f"is refused by PostgreSQL: {error}", "correct the query, or add a cast"
            return
        for name, given in self._parameter_types(bound.statement).items():
            parameter = resolved.parameters[name]
            # In `price > coalesce(:least, 0)`, PostgreSQL alone would go by the 0.
            own = None if any(use.target.is_literal for use in parameter.uses) else parameter.type
            if (
                own
                and is_inferred(query.params[name])
                and name not in query.sources
                and not any(_agree(own, one) for one in given)
            ):
                yield _differs(f"takes :{name}", given[0], own), _HINT
        described = describe(self._raw, typed.sql)
        names = [(described.fname(n) or b"").decode() for n in range(described.nfields)]
        binds_numbers = any(one.innermost in ("integer", "number") for one in bound.types.values())
        inferred = {column.name: column.value.type for column in resolved.rows.columns}
        for name in (name for name, schema in query.columns.items() if is_inferred(schema)):
            if not (found := column_positions(names, name)):
                yield f"gives no column named {name} on PostgreSQL", "name it with AS"
            elif own := inferred.get(name):
                actual = self._type(described.ftype(found[0]))
                # Numbers are bound in their widest type, and PostgreSQL sums BIGINT as NUMERIC.
                is_computed = not described.ftable(found[0]) and (
                    self._is_portable or binds_numbers
                )
                is_widened = is_computed and actual.name == "numeric" and own.name in NUMBERS
                if not (is_widened or _agree(own, actual)):
                    yield _differs(f"gives {name}", actual, own), _HINT

    def _parameter_types(self, statement: Statement) -> Mapping[str, list[SqlType]]:
        """What PostgreSQL infers, unaided, at each place of a parameter. It may not be able to."""
        slots: list[Placeholder] = []

        def render(slot: Placeholder) -> str:
            if slot.place == "null_test":
                return "NULL"
            slots.append(slot)
            return f"${len(slots)}"

        found: dict[str, list[SqlType]] = {}
        with suppress(psycopg.ProgrammingError, psycopg.DataError, psycopg.NotSupportedError):
            described = describe(self._raw, statement.text(render).encode())
            for number, slot in enumerate(slots):
                own = self._type(described.param_type(number))
                listed = SqlType(own.name, dimensions=1) if slot.place == "in" else own
                found.setdefault(slot.name, []).append(listed)
        return found

    def _type(self, oid: int) -> SqlType:
        found = self._types[oid]
        return SqlType((found.item or found).name, dimensions=int(found.item is not None))


def _agree(inferred: SqlType, actual: SqlType) -> bool:
    names = {inferred.name, actual.name}
    is_same = len(names) == 1 or any(names <= set(one) for one in _GROUPS)
    return is_same and bool(inferred.dimensions) == bool(actual.dimensions)


def _differs(subject: str, actual: SqlType, inferred: SqlType) -> str:
    return f"{subject} as {sql_name(actual)} on PostgreSQL, but {sql_name(inferred)} was inferred"
