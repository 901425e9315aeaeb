"""Where the registry is, and how to connect to it."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from skillc.effects.environment import POSTGRES_SCHEMES, REGISTRY_VARIABLE, SQLITE_SCHEME
from skillc.errors import SkillcError, require_extra
from skillc.project import Project
from skillc.registry.connection import Connection
from skillc.registry.schema import NoRegistry, ensure_format
from skillc.registry.sqlite import SqliteConnection


def database_url(environ: Mapping[str, str], state_dir: Path | None = None) -> str:
    """Only if the variable is not set is `state_dir` needed; it defaults to the project's."""
    url = environ.get(REGISTRY_VARIABLE, "").strip()
    if not url:
        try:
            return f"{SQLITE_SCHEME}{(state_dir or Project.find().state) / 'registry.db'}"
        except SkillcError as error:
            raise SkillcError(f"{REGISTRY_VARIABLE} is not set, and {error}") from None
    if not is_postgres(url):
        _sqlite_path(url)
    return url


def is_postgres(url: str) -> bool:
    return url.startswith(POSTGRES_SCHEMES)


def connect(url: str, *, create: bool = True, timeout: float = 30) -> Connection:
    """A connection to a registry in today's format, which waits `patience` seconds for locks."""
    connection: Connection
    if is_postgres(url):
        require_extra("postgres", "psycopg")
        from skillc.registry.postgres import PostgresConnection

        connection = PostgresConnection(url, timeout)
    else:
        path = _sqlite_path(url)
        if not create and not path.exists():
            raise NoRegistry(str(path))
        connection = SqliteConnection(path, timeout)
    try:
        ensure_format(connection, create=create)
    except BaseException:
        connection.close()
        raise
    return connection


@contextmanager
def opened(url: str, *, create: bool = True) -> Iterator[Connection]:
    with closing(connect(url, create=create)) as connection:
        yield connection


def _sqlite_path(url: str) -> Path:
    path = url.removeprefix(SQLITE_SCHEME)
    if path in (url, "", ":memory:"):
        raise SkillcError(
            f"{REGISTRY_VARIABLE} must be postgresql://user:password@host/database, "
            "sqlite:///relative/file or sqlite:////absolute/file"
        )
    return Path(path).absolute()
