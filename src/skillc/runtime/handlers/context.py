"""The base classes of a handler's `ctx`, and of `ctx.db`, `ctx.upstreams` and `ctx.skills`."""

import asyncio
import base64
import hmac
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from importlib import import_module
from typing import Any, ClassVar, Self, TypeVar, cast, get_args
from uuid import UUID, uuid4

from skillc.core.contract.model import LOCATIONS
from skillc.core.contract.upstreams import IDEMPOTENCY_KEY
from skillc.core.jsonvalue import ABSENT, Json
from skillc.core.wire.messages import Arguments, Reply
from skillc.runtime.effects.port import (
    DatabaseError,
    EffectError,
    EffectRefused,
    Effects,
    ResponseHeaders,
    UpstreamContractViolation,
    UpstreamRefused,
    UpstreamResponse,
)
from skillc.runtime.models.base import Fields
from skillc.runtime.models.members import members_of
from skillc.runtime.models.plain import to_plain, to_plain_form
from skillc.runtime.models.scalars import InvalidValue
from skillc.runtime.models.typed import read_as, reader_for
from skillc.runtime.pipeline.calls import new_call_id

_Row = TypeVar("_Row", bound=Fields)

OMITTED: Any = ABSENT
"""The default of an argument that may be left out."""


class BaseContext:
    """The base of a skill's `Context`. A script opens its effects with `async with`."""

    _skill: ClassVar[object]
    _uuid_seed: str | None = None
    _uuid_count = 0
    _received: tuple[dict[str, Any], Arguments] | None = None
    """What the pipeline passes to a wrapper, and the decoded request that it comes from."""
    _run_call: Callable[..., Awaitable[Reply]] | None = None
    """While a script has the context open, this runs a handler with effects of its own."""

    def __init__(
        self,
        *,
        user_id: str,
        call_id: str | None = None,
        read_only: bool = False,
        settings: Mapping[str, Json] | None = None,
        effects: Effects | None = None,
        scopes: Collection[str] | None = None,
        claims: Mapping[str, Json] | None = None,
    ) -> None:
        self.user_id = user_id
        self.call_id = call_id or new_call_id()
        self.read_only = read_only
        self._settings = dict(settings or {})
        self._given_effects = effects
        self._scopes, self._claims = scopes, claims
        self._started = time.time()

    async def __aenter__(self) -> Self:
        """Opens the skill's database, upstreams and called skills from the environment."""
        if self._given_effects is not None:
            raise RuntimeError("this Context already has its effects; make a new one")
        # A sandbox loads this module too, and must not load database or server code.
        self._opened = import_module("skillc.runtime.jobs").opened(self._skill, self)
        await self._opened.__aenter__()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._opened.__aexit__(*error)

    @cached_property
    def now(self) -> datetime:
        """When the call began, in UTC. A shadow run gets the live call's value."""
        return datetime.fromtimestamp(self._started, UTC)

    def new_uuid(self) -> UUID:
        """A random UUID. A shadow run gets the live call's values, in the same order."""
        if self._uuid_seed is None:
            return uuid4()
        self._uuid_count += 1
        digest = hmac.digest(self._uuid_seed.encode(), b"%d" % self._uuid_count, "sha256")
        return UUID(bytes=digest[:16], version=4)

    @cached_property
    def scopes(self) -> frozenset[str]:
        """The scopes that the caller holds."""
        return frozenset(self._scopes or ())

    @cached_property
    def claims(self) -> Mapping[str, Any]:
        """The claims of the caller's token or key."""
        return deepcopy(dict(self._claims or {}))  # The caller's other calls share the original.

    @property
    def _effects(self) -> Effects:
        if self._given_effects is None:
            raise EffectRefused("this Context has no effects; open it with `async with`")
        return self._given_effects


class BaseDatabase:
    def __init__(self, effects: Effects) -> None:
        self._transactions = TransactionLock(effects)

    def transaction(self) -> AbstractAsyncContextManager[None]:
        """Commits when the block ends, and rolls back when it raises."""
        return self._transactions.transaction()

    def _base64(self, value: object) -> object:
        """An effect's message is JSON, so bytes travel as Base64."""
        if isinstance(value, bytes | bytearray | memoryview):
            return base64.b64encode(value).decode()
        return list(map(self._base64, value)) if isinstance(value, list | tuple) else value

    async def _count(self, name: str, params: Mapping[str, object]) -> int:
        return int(await self._query(name, params))

    async def _one(self, name: str, row: type[_Row], params: Mapping[str, object]) -> _Row | None:
        found: _Row | None = _row_reader(row)(await self._query(name, params))
        return found

    async def _many(self, name: str, row: type[_Row], params: Mapping[str, object]) -> list[_Row]:
        return list(map(_row_reader(row), await self._query(name, params)))

    async def _query(self, name: str, params: Mapping[str, object]) -> Any:
        given = {key: to_plain(value) for key, value in params.items() if value is not ABSENT}
        return await self._transactions.query(name, given)


@lru_cache(maxsize=4096)
def _row_reader(row: type[Fields]) -> Callable[[Json], Any]:
    read = reader_for(row)
    binary = [member.wire_name for member in members_of(row) if _holds_bytes(member.annotation)]

    def read_with_bytes(values: Json) -> Any:
        return values and read(values | {name: _from_base64(values[name]) for name in binary})

    return read_with_bytes if binary else read


def _holds_bytes(annotation: Any) -> bool:
    return annotation is bytes or any(map(_holds_bytes, get_args(annotation)))


def _from_base64(value: Json) -> object:
    if isinstance(value, list):
        return list(map(_from_base64, value))
    try:
        return None if value is None else base64.b64decode(value, validate=True)
    except ValueError:
        raise DatabaseError("a column with format: binary holds text that is not Base64") from None


class BaseUpstream:
    _kind = "upstream"

    def __init__(self, effects: Effects, name: str) -> None:
        self._effects = effects
        self._name = name

    async def _call(self, operation: str, result: Any, **arguments: Any) -> Any:
        return (await self._response(operation, result, **arguments)).body

    async def _response(
        self,
        operation: str,
        result: Any,
        body: object = ABSENT,
        media_type: str | None = None,
        accept: str | None = None,
        idempotency_key: str | None = None,
        **parameters: object,
    ) -> UpstreamResponse[Any]:
        is_raw = body is ABSENT or isinstance(body, bytes)
        arguments = Arguments(
            body if is_raw else to_plain_form(body), media_type=media_type, accept=accept or ""
        )
        for place in LOCATIONS:
            arguments.at(place).update(to_plain(parameters.get(place) or {}))
        if idempotency_key is not None:
            # Of two spellings of one header, the last counts.
            arguments.headers.pop(IDEMPOTENCY_KEY, None)
            arguments.headers[IDEMPOTENCY_KEY] = to_plain(idempotency_key)
        title = f"{self._name}.{operation}"
        reply = cast(Reply, await self._effects.invoke(self._kind, title, arguments))
        status, headers = reply.status, reply.headers
        if not 200 <= status < 300:
            message = f"{title} answered {status}"
            raise UpstreamRefused(message, status, reply.body, headers, reply.media_type)
        try:
            typed = read_as(result, reply.body)
        except InvalidValue:
            message = f"{title} answered with a value that its rich type cannot hold"
            raise UpstreamContractViolation(message, status) from None
        return UpstreamResponse(
            status, ResponseHeaders(headers), typed, media_type=reply.media_type
        )


class BaseSkillClient(BaseUpstream):
    _kind = "skill"


@dataclass(eq=False)
class _Block:
    """One `async with ctx.db.transaction()` block, or the code outside all of them."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    is_open: bool = True

    async def __aenter__(self) -> None:
        await self.lock.acquire()
        if not self.is_open:
            self.lock.release()
            raise EffectRefused("this task's transaction has already ended")

    async def __aexit__(self, *_: object) -> None:
        self.lock.release()


_entered: ContextVar[tuple[tuple["TransactionLock", _Block], ...]] = ContextVar(
    "entered", default=()
)


def is_in_transaction() -> bool:
    """Whether the current task is inside an `async with ctx.db.transaction()` block."""
    return any(block.is_open for _, block in _entered.get())


class TransactionLock:
    """Keeps the tasks of one call out of each other's transactions.

    A task belongs to the transaction in which it was started. Other tasks wait until that ends.
    """

    def __init__(self, effects: Effects) -> None:
        self._effects = effects
        self._outside = _Block()

    async def query(self, name: str, params: dict[str, Json]) -> Json:
        async with self._current_block():
            return await self._effects.invoke("query", name, params)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        async with self._current_block():
            await self._effects.invoke("transaction", "begin")
            block = _Block()
            token = _entered.set((*_entered.get(), (self, block)))
            try:
                yield
                # Tasks that were started in the block and are already waiting go first.
                async with block.lock:
                    block.is_open = False
            except BaseException:
                await self._roll_back(block)
                raise
            finally:
                _entered.reset(token)
            await self._effects.invoke("transaction", "commit")

    async def _roll_back(self, block: _Block) -> None:
        try:
            async with block.lock:
                block.is_open = False
        finally:
            block.is_open = False
            # A failed rollback must not hide the exception that caused it.
            with suppress(EffectError):
                await self._effects.invoke("transaction", "rollback")

    def _current_block(self) -> _Block:
        blocks = [block for owner, block in _entered.get() if owner is self]
        return blocks[-1] if blocks else self._outside
