"""The schema that a provider is asked to follow: `returns`, in the provider's strict subset."""

from skillc.core.jsonvalue import Json, MalformedJsonError
from skillc.core.schema.model import new_schema
from skillc.core.tools.providers import offer
from skillc.core.tools.schemas import as_json, inlined, published
from skillc.effects.llm.declaration import ModelCall

_WRAPPER = "value"


class OutputFormat:
    """Providers need an object at the top, so any other value is wrapped in one."""

    def __init__(self, call: ModelCall) -> None:
        (returns,) = inlined([call.returns], "response")
        wrapper = new_schema(
            type="object",
            properties={_WRAPPER: returns},
            required=[_WRAPPER],
            additional_properties=False,
        )
        tool = {"name": _WRAPPER, "description": "", "inputSchema": published(wrapper)}
        offered = offer([tool], call.provider, strict=True)[_WRAPPER]
        self._rewritten, inner = offered.input, offered.input.node.properties.get(_WRAPPER)
        self._is_wrapped = inner is None or inner.type != "object"
        self.schema = as_json(inner if inner and not self._is_wrapped else offered.input.node)
        self.shortfall = offered.shortfall
        """Which of the provider's limits the schema exceeds, or empty."""

    def value_of(self, answer: Json) -> Json:
        """Converts an answer in this format back. Raises Problem or MalformedJsonError."""
        if not self._is_wrapped:
            answer = {_WRAPPER: answer}
        elif not isinstance(answer, dict) or answer.keys() != {_WRAPPER}:
            raise MalformedJsonError(f"it must be an object with only the property {_WRAPPER}")
        return self._rewritten.undo(answer, ())[_WRAPPER]
