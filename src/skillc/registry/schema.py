"""The registry's numbered formats. The files in formats/ lead from each to the next.

A released file never changes: a new format is a new pair of files.
"""

from skillc.errors import RefusedError, SkillcError
from skillc.formats import registry as formats
from skillc.registry.connection import Connection, RegistryUnavailable


class NoRegistry(RefusedError):
    def __init__(self, place: str) -> None:
        super().__init__(f"{place} holds no registry yet; `skillc release` creates it")


def ensure_format(connection: Connection, *, create: bool) -> None:
    """Upgrades an older registry and refuses a newer one."""
    found = _format_of(connection)
    if not found and not create:
        raise NoRegistry(connection.place)
    if found < formats.FORMAT:
        try:
            with connection.transaction():
                for number in range(_format_of(connection) + 1, formats.FORMAT + 1):
                    connection.script(formats.migration_sql(number, connection.dialect))
        except RegistryUnavailable as error:
            raise RegistryUnavailable(
                f"{error} (while making the tables of format {formats.FORMAT}, which takes their owner)"
            ) from None
    if found > formats.FORMAT:
        raise SkillcError(
            f"the registry in {connection.place} has format {found}, "
            f"and this skillc knows formats up to {formats.FORMAT}: upgrade skillc"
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
