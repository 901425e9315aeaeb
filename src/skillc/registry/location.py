"""Finds the registry, connects to it, and migrates it to the current format."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from skillc.core.errors import RefusedError, SkillcError
from skillc.core.formats import registry as formats
from skillc.core.project import Project
from skillc.registry import chain, history
from skillc.registry.connection import Registry, RegistryUnavailable
from skillc.runtime import db
from skillc.runtime.db.connection import SqlError
from skillc.runtime.db.pool import ConnectionThread

# A damaged row must stay readable, so that it can be named and the others can be shown.
_decode = partial(str, encoding="utf-8", errors="backslashreplace")


class NoRegistry(RefusedError):
    def __init__(self, address: str) -> None:
        super().__init__(f"{address} holds no registry yet; `skillc release` creates it")


def database_url(environ: Mapping[str, str], state_dir: Path | None = None) -> str:
    """The URL in the environment, or else a file in `state_dir` (by default the project's)."""
    url = environ.get(db.REGISTRY_VARIABLE, "").strip()
    if not url:
        try:
            return f"{db.SQLITE_SCHEME}{(state_dir or Project.find().state) / 'registry.db'}"
        except SkillcError as error:
            raise SkillcError(f"{db.REGISTRY_VARIABLE} is not set, and {error}") from None
    _check_scheme(url)
    return url


def connect(url: str, *, create: bool = True, timeout: float = 30) -> Registry:
    """Opens the registry in the current format. It waits `timeout` seconds for locks."""
    _check_scheme(url)
    address, path = db.describe(url), db.sqlite_path(url)
    if address is None:
        raise SkillcError(
            "the registry's URL is not a valid PostgreSQL URL; "
            "percent-encode characters such as @, / and % in its password"
        )
    if path and not create and not path.exists():
        raise NoRegistry(address)
    try:
        registry = Registry(
            db.connect(url, timeout=timeout, create=True, json_loads=_as_text, text_factory=_decode)
        )
    except SqlError as error:
        raise RegistryUnavailable(
            f"cannot {'open' if path else 'reach'} the registry in {address}: {error.detail}"
        ) from None
    try:
        _migrate(registry, create=create)
        if path:  # Otherwise an erased link could stay in the file's free space.
            registry.rows("PRAGMA secure_delete = ON")
    except BaseException:
        registry.close()
        raise
    return registry


@contextmanager
def opened(url: str, *, create: bool = True) -> Iterator[Registry]:
    with closing(connect(url, create=create)) as registry:
        yield registry


def connection_thread(
    url: str, *, timeout: float = 30, close_when_idle: bool = False
) -> ConnectionThread:
    """A connection for a long-running process. It is opened again after a failure."""
    return ConnectionThread(
        lambda: connect(url, timeout=timeout).connection, close_when_idle=close_when_idle
    )


def _check_scheme(url: str) -> None:
    if not db.is_postgres(url) and db.sqlite_path(url) in (None, Path(), Path(":memory:")):
        raise SkillcError(
            f"{db.REGISTRY_VARIABLE} must be postgresql://user:password@host/database, "
            "sqlite:///relative/file or sqlite:////absolute/file"
        )


def _as_text(data: str | bytes) -> str:
    """Leaves a JSON column as text, which is how SQLite returns it."""
    return data if isinstance(data, str) else data.decode()


def _migrate(registry: Registry, *, create: bool) -> None:
    """Upgrades an older registry and refuses a newer one."""
    found, current = _stored_format(registry), formats.FORMAT
    if not found and not create:
        raise NoRegistry(registry.address)
    if found < current:
        try:
            with registry.transaction():
                missing = range(_stored_format(registry) + 1, current + 1)
                for number in missing:
                    _apply(registry, number)
        except RegistryUnavailable as error:
            raise RegistryUnavailable(
                f"{error} (while creating the tables of format {current}, "
                "which only their owner can do)"
            ) from None
        # If none was missing, another connection has migrated, and this role may be read-only.
        if missing:
            history.seal(registry)
    if found > current:
        raise SkillcError(
            f"the registry in {registry.address} has format {found}, "
            f"and this skillc knows formats up to {current}: upgrade skillc"
        )


def _apply(registry: Registry, number: int) -> None:
    dialect = registry.connection.dialect
    if dialect == "postgres":
        registry.script("SET LOCAL statement_timeout = 0")  # A large log takes minutes.
    registry.script(formats.migration_sql(number, dialect))
    if (number, dialect) == (2, "sqlite"):
        for writer in (chain.FORMAT_1, chain.HISTORY):
            chain.seal_stored(registry, writer, chain.stored_entries(registry, writer))


def _stored_format(registry: Registry) -> int:
    if not registry.has_table("skillc_format"):
        return 0
    found = registry.value("SELECT max(format) FROM skillc_format")
    return _restored_format(registry) if found is None else int(found)


def _restored_format(registry: Registry) -> int:
    """Puts back the rows that a restore of the schema alone leaves out."""
    is_postgres = registry.connection.dialect == "postgres"
    if is_postgres and registry.value("SELECT row_security_active('skillc_format')"):
        raise SkillcError(
            f"row-level security hides the registry in {registry.address} from this role; "
            "use the tables' owner, or for a gateway run SELECT skillc_grant_gateway('<role>'). "
            "After a restore without data, the owner must first apply registry.sql"
        )
    found = [number for number, table in formats.FIRST_TABLES.items() if registry.has_table(table)]
    for number in found:
        registry.rows(
            "INSERT INTO skillc_format (format) VALUES (?) ON CONFLICT DO NOTHING", number
        )
    return max(found, default=0)
