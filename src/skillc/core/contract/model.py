"""What a contract says. Every `pointer` is a JSON Pointer into the owning `Api.document`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from skillc.core.jsonvalue import DEFAULT_DEPTH, DEFAULT_DIGITS, Json
from skillc.core.schema.model import Schema, Schemas
from skillc.core.schema.sets import conjuncts
from skillc.core.schema.views import Direction

ParameterLocation = Literal["path", "query", "headers", "cookies"]
LOCATIONS: tuple[ParameterLocation, ...] = ("path", "query", "headers", "cookies")
METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")
"""The keys of a path item that hold an operation. Any other method is in `additionalOperations`."""
READING_METHODS = ("GET", "HEAD", "QUERY")
"""An operation with one of these does not write, unless its `x-writes` says so."""
EXAMPLE_KEYS = ("value", "dataValue")
"""The keys under which an Example Object holds its data. It has at most one of them."""

# How a published contract marks skillc's changes to it.
BEARER_SCHEME = "skillcBearer"
ADDED_MARK = "x-skillc-added"
"""True on a response or a parameter that the spec did not have."""
AUTHORED_MARK = "x-skillc-authored"
"""On a response that skillc's errors were merged into: the response as the spec had it."""

IDEMPOTENCY_HEADER = "Idempotency-Key"
IDEMPOTENCY_HOURS = 24
"""How long a key stays in use, from its first call."""

_PERIODS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}
_RATE_LIMIT = re.compile(rf"([1-9][0-9]{{0,8}}) ?/ ?({'|'.join(_PERIODS)})")


def essence(media_type: str) -> str:
    """A media type without its parameters, in lower case."""
    return media_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    name = essence(media_type)
    return name in ("application/json", "text/json") or name.endswith("+json")


def framing_of(media_type: str) -> Literal["events", "lines", "sequence"] | None:
    """How this media type separates the items that an `itemSchema` describes."""
    name = essence(media_type)
    if name == "text/event-stream":
        return "events"
    if name.endswith(("jsonl", "ndjson", "jsonlines", "json-lines")):
        return "lines"
    return "sequence" if name.endswith("json-seq") else None


@dataclass(frozen=True)
class Limits:
    """`x-skill.limits`: the sizes that one call may reach."""

    body_bytes: int = 1024 * 1024
    depth: int = DEFAULT_DEPTH
    number_digits: int = DEFAULT_DIGITS
    errors: int = 100
    pattern_ms: int = 250
    """Time for all patterns that need backtracking, for one value."""
    reply_bytes: int = 16 * 1024 * 1024
    """A handler's answer, or an upstream's."""
    rows: int = 10_000
    parts: int = 1000
    """The fields and files of one form."""
    temp_bytes: int = 0
    """The size of the call's temporary folder on a gateway. 0 stands for no folder."""


@dataclass(frozen=True)
class RateLimit:
    """At most `calls` in any span of one `period`."""

    calls: int
    period: str

    @classmethod
    def parse(cls, value: Json) -> "RateLimit | None":
        """Reads text such as `5/hour`. Returns None for anything else."""
        found = _RATE_LIMIT.fullmatch(value) if isinstance(value, str) else None
        return cls(int(found[1]), found[2]) if found else None

    @property
    def seconds(self) -> int:
        return _PERIODS[self.period]

    def __str__(self) -> str:
        return f"{self.calls}/{self.period}"


@dataclass(frozen=True, eq=False)
class Media:
    media_type: str
    schema: Schema
    """`true` where the spec gives none. For a stream, that of the list of its items."""
    pointer: str
    encoding: Mapping[str, Json] = field(default_factory=dict)
    """How each field of a form is written."""
    item_schema: Schema | None = None

    @cached_property
    def event_kinds(self) -> "list[tuple[Schema, Media | None]]":
        """Each alternative for an event of a stream, and its `data` if that is JSON text."""
        if (item := self.item_schema) is None or framing_of(self.media_type) != "events":
            return []
        branches = [one for part, keyword in conjuncts(item).unions() for one in part.get(keyword)]
        kinds: list[tuple[Schema, Media | None]] = []
        for kind in branches or [item]:
            data = conjuncts(*conjuncts(kind, item).properties.get("data", ()))
            schema = data.first(Schema.content_schema) or item.schemas.compile(True)
            holds_json = is_json(data.first(Schema.content_media_type))
            kinds.append(
                (kind, Media("application/json", schema, self.pointer) if holds_json else None)
            )
        return kinds

    @property
    def event_data(self) -> "list[Media]":
        return [data for _, data in self.event_kinds if data]


@dataclass(frozen=True, eq=False)
class Parameter:
    """A request parameter or a response header."""

    name: str
    location: ParameterLocation
    required: bool
    schema: Schema
    pointer: str
    style: str
    explode: bool
    media_type: str | None
    """Set where the value is described by `content` instead of a style."""
    description: str
    pii: bool | None
    allows_empty: bool = False
    """`allowEmptyValue`."""
    subject: bool = False
    """`x-subject`, which also sets `pii`."""
    allows_reserved: bool = False
    """`allowReserved`."""


@dataclass(frozen=True, eq=False)
class Body:
    required: bool
    content: tuple[Media, ...]
    description: str
    pointer: str


@dataclass(frozen=True, eq=False)
class Response:
    status: str
    """Such as `201`, `4XX` or `default`."""
    content: tuple[Media, ...]
    headers: tuple[Parameter, ...]
    description: str
    pointer: str


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    """The handler's name: unique in its API."""
    operation_id: str | None
    method: str
    """Upper case."""
    path: str
    pointer: str
    summary: str
    description: str
    parameters: tuple[Parameter, ...]
    body: Body | None
    responses: tuple[Response, ...]
    """As authored: without skillc's own errors."""
    security: tuple[Mapping[str, tuple[str, ...]], ...]
    """Alternatives, each from scheme names to scopes."""
    timeout: float
    agent: bool
    writes: bool
    rate_limit: RateLimit | None = None
    idempotency_key: Parameter | None = None
    """The header that carries the key, where the operation has `x-idempotent`."""
    effects: tuple[str, ...] | None = None
    """`x-effects` as written, or None without the key. `contract.effects` resolves the names."""
    declares_writes: bool = False
    """Whether the spec says `x-writes: true`."""
    destructive: bool | None = None
    """`x-destructive`."""

    def parameters_in(self, location: ParameterLocation) -> tuple[Parameter, ...]:
        return self._parameters_by_location[location]

    def response_for(self, status: int) -> Response | None:
        by_status = self._responses_by_status
        return (
            by_status.get(str(status))
            or by_status.get(f"{status // 100}XX")
            or by_status.get("default")
        )

    def schema_owners(self, direction: Direction) -> list[Parameter | Media]:
        """The parameters, headers and bodies that travel in this direction."""
        if direction == "request":
            data = (data for media in self.body_content for data in media.event_data)
            return [*self.parameters, *self.body_content, *data]
        owners: list[Parameter | Media] = []
        for response in self.responses:
            owners += [*response.headers, *response.content]
            owners += (data for media in response.content for data in media.event_data)
        return owners

    @property
    def body_content(self) -> tuple[Media, ...]:
        return self.body.content if self.body else ()

    @cached_property
    def success(self) -> Response | None:
        """The response that a handler's bare value answers with."""
        successes = (response for response in self.responses if response.status.startswith("2"))
        return next(successes, self._responses_by_status.get("default"))

    @cached_property
    def success_media_types(self) -> tuple[str, ...]:
        """What a caller can choose from with an Accept header."""
        successes = (r for r in self.responses if r.status.startswith("2") or r is self.success)
        return tuple(dict.fromkeys(media.media_type for r in successes for media in r.content))

    @cached_property
    def scopes(self) -> tuple[frozenset[str], ...]:
        """A caller of a skill must hold every scope in one of these sets."""
        return tuple(frozenset(alternative.get(BEARER_SCHEME, ())) for alternative in self.security)

    @cached_property
    def _parameters_by_location(self) -> dict[ParameterLocation, tuple[Parameter, ...]]:
        return {
            location: tuple(p for p in self.parameters if p.location == location)
            for location in LOCATIONS
        }

    @cached_property
    def _responses_by_status(self) -> dict[str, Response]:
        return {response.status: response for response in self.responses}


@dataclass(frozen=True, eq=False)
class Api:
    """One OpenAPI 3.1 or 3.2 document in one file: a skill's, or an upstream's."""

    document: Json
    schemas: Schemas
    operations: Mapping[str, Operation]
    """By name, in the document's order."""
    limits: Limits


@dataclass(frozen=True, eq=False)
class Query:
    name: str
    sql: str
    params: Mapping[str, Schema]
    rows: Literal["one", "many"] | None
    columns: Mapping[str, Schema]
    writes: bool
    description: str
    pointer: str
    sources: Mapping[str, Json] = field(default_factory=dict)
    """The `x-from` of each parameter that skillc fills from the caller."""
    row: Schema | None = None
    """The model that each row becomes."""
    table: str | None = None
    """Set if the columns are this table's whole row."""

    @property
    def handler_params(self) -> dict[str, Schema]:
        return {name: schema for name, schema in self.params.items() if name not in self.sources}


@dataclass(frozen=True, eq=False)
class Database:
    dialect: Literal["portable", "postgres"]
    ddl: str
    """The text of the file that `schema` names, or what the skill uses of its migrations."""
    migrations: tuple[str, ...] = field(default=(), kw_only=True)
    """The files and folders that have the whole schema, by their path in the project."""
    seed_sql: str = field(default="", kw_only=True)
    """The text of the file that `seed` names."""
    queries: Mapping[str, Query]
    role: str | None = None
    """`row_security.role`: every statement runs as this role, with the caller's claims."""
    invariants: Mapping[str, Query] = field(default_factory=dict)
    """Each selects the rows that must not exist. Handlers cannot run them."""


@dataclass(frozen=True, eq=False)
class Contract(Api):
    skill_id: str
    version: int
    types: Literal["wire", "rich"]
    strict: bool
    database: Database | None
    upstreams: Mapping[str, Api]
    """Each holds only the operations that the skill may call."""
    settings: Mapping[str, Schema]
    skills: Mapping[str, Api] = field(default_factory=dict, kw_only=True)
    """The operations of other skills that it may call, as they were when it was generated."""
