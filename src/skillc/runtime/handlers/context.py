"""The base class of a handler's `ctx`. The clients on it are in `skillc.effects`."""

import hmac
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from copy import deepcopy
from datetime import UTC, datetime
from functools import cached_property
from importlib import import_module
from typing import Any, ClassVar, Self
from uuid import UUID, uuid4

from skillc.core.jsonvalue import ABSENT, Json
from skillc.core.wire.messages import Arguments, Reply
from skillc.runtime.effects.port import EffectRefused, Effects
from skillc.runtime.pipeline.calls import new_call_id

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
