"""The registry's numbered formats. The files in formats/ lead from each to the next.

A released file never changes: a new format is a new pair of files.
"""

from pathlib import Path

from skillc.errors import RefusedError, SkillcError
from skillc.registry.connection import Connection, RegistryUnavailable

FORMAT = 1

_FORMATS = Path(__file__).with_name("formats")
_HEADER = """\
-- skillc's registry, format {format}, for PostgreSQL 13 or later and for Supabase.
-- It creates the tables in the current schema. Applying it again changes nothing.
"""


class NoRegistry(RefusedError):
    def __init__(self, place: str) -> None:
        super().__init__(f"{place} holds no registry yet; `skillc release` creates it")


def registry_sql() -> str:
    """Brings a PostgreSQL database from nothing, or from any earlier format, to this one."""
    steps = (_step(number, "postgres") for number in range(1, FORMAT + 1))
    return "\n".join((_HEADER.format(format=FORMAT), *steps))


def ensure_format(connection: Connection, *, create: bool) -> None:
    """Upgrades an older registry and refuses a newer one."""
    found = _format_of(connection)
    if not found and not create:
        raise NoRegistry(connection.place)
    if found < FORMAT:
        try:
            with connection.transaction():
                for number in range(_format_of(connection) + 1, FORMAT + 1):
                    connection.script(_step(number, connection.dialect))
        except RegistryUnavailable as error:
            raise RegistryUnavailable(
                f"{error} (while making the tables of format {FORMAT}, which takes their owner)"
            ) from None
    if found > FORMAT:
        raise SkillcError(
            f"the registry in {connection.place} has format {found}, "
            f"and this skillc knows formats up to {FORMAT}: upgrade skillc"
        )


def _format_of(connection: Connection) -> int:
    if not connection.has_table("skillc_format"):
        return 0
    found = connection.value("SELECT max(format) FROM skillc_format")
    if found is None:
        raise SkillcError(
            f"row-level security hides the registry in {connection.place} from this role; "
            "use the tables' owner, or for a gateway run SELECT skillc_grant_gateway('<role>')"
        )
    return int(found)


def _step(number: int, dialect: str) -> str:
    return (_FORMATS / f"{number}.{dialect}.sql").read_text(encoding="utf-8")
