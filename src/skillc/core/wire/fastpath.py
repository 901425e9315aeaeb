"""Accepts ordinary, valid calls with little work, in the router and in the gateway.

Everything else goes on to the general checks in `validation`, which report the errors.
"""

from weakref import WeakKeyDictionary

from skillc.core.contract.model import Api, Operation
from skillc.core.jsonvalue import ABSENT, encode, has_short_numbers
from skillc.core.schema.validator import Validator, validator_for
from skillc.core.wire.media import is_plain_json
from skillc.core.wire.messages import STATUSES_WITHOUT_BODY, Arguments, Reply, StyleError


class FastPath:
    """Validates one operation's parameters, JSON bodies, and JSON replies without headers."""

    def __init__(self, api: Api, operation: Operation) -> None:
        self._parameters = [
            (
                parameter.location,
                parameter.name,
                parameter.required,
                validator_for(parameter.schema, "request").quickly_accepts,
            )
            for parameter in operation.parameters
        ]
        self._needs_body = bool(operation.body and operation.body.required)
        self._bodies: dict[str | None, Validator] = {
            media.media_type: validator_for(media.schema, "request")
            for media in filter(is_plain_json, operation.body_content)
        }
        self._reply_bytes = api.limits.reply_bytes
        self._replies: dict[int, tuple[str, Validator]] = {}
        for response in operation.responses:
            status = int(response.status) if response.status.isdigit() else 0
            has_body = 200 <= status < 400 and status not in STATUSES_WITHOUT_BODY
            if has_body and len(response.content) == 1 and is_plain_json(response.content[0]):
                media = response.content[0]
                if not any(header.required for header in response.headers):
                    validator = validator_for(media.schema, "response")
                    self._replies[status] = media.media_type, validator

    def accepts(self, given: Arguments) -> bool:
        """Whether the arguments are valid, and already as `check_arguments` would return them."""
        unchecked = len(given.path) + len(given.query) + len(given.headers) + len(given.cookies)
        for location, name, is_required, accepts in self._parameters:
            value = getattr(given, location).get(name, ABSENT)
            if value is not ABSENT:
                if type(value) is StyleError or not accepts(value):
                    return False
                unchecked -= 1
            elif is_required:
                return False
        if unchecked:
            return False
        if given.body is ABSENT:
            return not self._needs_body and given.media_type is None
        body = self._bodies.get(given.media_type)
        if body is None or type(given.body) not in _PLAIN:
            return False
        return (body.quickly_accepts_short if given.short_json else body.quickly_accepts)(
            given.body
        )

    def reply(self, given: Reply) -> Reply | None:
        """Returns what `check_reply` would, or None if the reply needs that function."""
        found = self._replies.get(given.status) if type(given.status) is int else None
        if not found or given.headers or given.media_type or type(given.body) not in _PLAIN:
            return None
        media_type, body = found
        try:
            content = encode(given.body)
            is_short = has_short_numbers(content)
            accepts = body.quickly_accepts_short if is_short else body.quickly_accepts
            if len(content) <= self._reply_bytes and accepts(given.body):
                return Reply(given.status, given.body, {}, media_type, content)
        except (ValueError, TypeError):
            pass
        return None


_PLAIN = frozenset({dict, list, str, int, float, bool})
_fast_paths: WeakKeyDictionary[Operation, FastPath] = WeakKeyDictionary()


def fast_path(api: Api, operation: Operation) -> FastPath:
    found = _fast_paths.get(operation)
    return found or _fast_paths.setdefault(operation, FastPath(api, operation))
