"""Records a live call's effects in memory, and replays their results to the candidate."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property

from skillc.core.contract.effects import EffectKey
from skillc.core.contract.model import LOCATIONS, Operation
from skillc.core.jsonvalue import ABSENT, Json, as_decimal
from skillc.core.wire.messages import Arguments, File, Reply
from skillc.gateway.shadow.declarations import Declarations
from skillc.runtime.effects.port import EffectError, EffectRefused, Effects, Payload

_BYTES_PER_VALUE = 100


@dataclass
class RecordedEffect:
    key: EffectKey
    arguments: Payload
    result: Payload = None
    error: EffectError | None = None
    has_ended: bool = False
    """It stays False if the effect was cancelled."""

    @cached_property
    def identity(self) -> Hashable:
        return self.key, hashable(as_plain(self.arguments))


class Recorder:
    """Passes effects on, and keeps them until they hold more than `max_values` JSON values."""

    def __init__(self, effects: Effects, max_values: int) -> None:
        self.recorded: list[RecordedEffect] = []
        self._effects, self._values_left = effects, max_values

    @property
    def is_full(self) -> bool:
        return self._values_left < 0

    async def invoke(self, kind: str, name: str, arguments: Payload = None) -> Payload:
        effect = RecordedEffect((kind, name), arguments)
        if self.fits(arguments):
            self.recorded.append(effect)
        try:
            effect.result = await self._effects.invoke(kind, name, arguments)
        except EffectError as error:
            effect.error, effect.has_ended = error, True
            raise
        effect.has_ended = True
        self.fits(effect.result)
        return effect.result

    def fits(self, payload: Payload) -> bool:
        """Counts the payload towards the limit, and returns False once that is exceeded.

        Counting stops at the limit, so that a large value does not delay the live call.
        """
        pending = [as_plain(payload)]
        self._values_left -= 1
        while pending and self._values_left >= 0:
            value = pending.pop()
            if isinstance(value, (str, bytes)):
                self._values_left -= len(value) // _BYTES_PER_VALUE
            elif isinstance(value, (dict, list)):
                self._values_left -= len(value)
                if self._values_left >= 0:
                    pending += value.values() if isinstance(value, dict) else value
            elif isinstance(value, File):
                pending.append(value.content)
        if self.is_full:
            self.recorded.clear()
        return not self.is_full


class Replayer:
    """Answers the candidate's effects from the recording, or else from a read-only session."""

    def __init__(
        self,
        recorded: Iterable[RecordedEffect],
        declarations: Declarations,
        operation: Operation,
        session: Effects,
    ) -> None:
        self._declarations, self._operation, self._session = declarations, operation, session
        self._unused: defaultdict[Hashable, deque[RecordedEffect]] = defaultdict(deque)
        for effect in recorded:
            # A refusal is not replayed, since the candidate's spec may allow the effect.
            if not isinstance(effect.error, EffectRefused):
                self._unused[effect.identity].append(effect)

    async def invoke(self, kind: str, name: str, arguments: Payload = None) -> Payload:
        key, declared = (kind, name), self._declarations
        equal = self._unused[RecordedEffect(key, arguments).identity]
        if kind == "transaction":
            # Nothing is written, so the database need not hold a transaction open.
            return await _replay(equal.popleft()) if equal else None
        if not (
            equal and declared.allows(self._operation, key) and declared.has_same_statement(key)
        ):
            return await self._session.invoke(kind, name, arguments)
        live = equal.popleft()
        if not declared.has_same_schemas(key):
            own = await self._session.invoke(kind, name, arguments)
            # A write was only validated and simulated, so it gets the live call's real result.
            if not declared.candidate[key].writes:
                return own
        return await _replay(live)


async def _replay(effect: RecordedEffect) -> Payload:
    if not effect.has_ended:
        await asyncio.Event().wait()  # It never answered the live call either.
    if effect.error:
        raise effect.error
    return effect.result


def as_plain(payload: Payload) -> Json:
    """Converts arguments or a reply to JSON, in the shape that they have in the log."""
    if isinstance(payload, Reply):
        return {"headers": payload.headers, "body": payload.body, "media_type": payload.media_type}
    if not isinstance(payload, Arguments):
        return payload
    plain: dict[str, Json] = {
        place: {name: value for name, value in payload.at(place).items() if value is not None}
        for place in LOCATIONS
    }
    plain |= {"media_type": payload.media_type, "accept": payload.accept}
    return plain if payload.body is ABSENT else plain | {"body": payload.body}


def hashable(value: Json) -> Hashable:
    """Returns a key that compares like JSON, in which 1 equals 1.0 and does not equal true."""
    if isinstance(value, dict):
        return frozenset((name, hashable(member)) for name, member in value.items())
    if isinstance(value, list):
        return tuple(map(hashable, value))
    if isinstance(value, bool):
        return bool, value
    scalar: Hashable = as_decimal(value) if isinstance(value, float) else value
    return scalar
