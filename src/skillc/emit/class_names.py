"""Names for classes and aliases, which stay the same while a spec grows."""

import re
from collections.abc import Mapping

from skillc.contract.names import settle
from skillc.emit.nodes import class_name
from skillc.emit.shapes import Definition
from skillc.jsonvalue import pointer, steps_of
from skillc.spec.model import Spec

_COMPONENT = re.compile(r"(?<![^ ])/components/schemas/([^/ ]+)")
_IMPORTED_NAMES = frozenset(
    {"Annotated", "Any", "CONTRACT", "Decimal", "Field", "Fields", "Literal", "Model", "Nullable"}
    | {"Number", "Published", "TypeAlias", "TypeAliasType", "UUID"}
)


def class_names(
    spec: Spec, definitions: Mapping[str, Definition], earlier: Mapping[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """The names by definition, and as the next generation gets them in `earlier`.

    The spec's own schemas choose first, and among them those already spelled so.
    """
    wishes, lasting = {}, {}
    for definition in sorted(definitions.values(), key=_rank):
        key = lasting[definition.key] = _lasting_key(spec, definition.key)
        had = earlier.get(key, "") if key != definition.key else ""
        wishes[key] = had if had and class_name(had) == had.rstrip("_") else definition.wish
    names = settle(wishes, _IMPORTED_NAMES, earlier)
    return {key: names[lasting[key]] for key in definitions}, dict(sorted(names.items()))


def _rank(definition: Definition) -> tuple[bool, bool]:
    steps = steps_of(definition.key)
    is_component = steps[:-1] == ["components", "schemas"]
    return not is_component, not is_component or steps[-1] != definition.wish


def _lasting_key(spec: Spec, key: str) -> str:
    """A component that skillc had to name may be named anew, so its place in the sources counts."""
    main = spec.origins[""]

    def place(component: re.Match[str]) -> str:
        if main.below("components", "schemas", component[1]).value is not None:
            return component[0]
        origin = spec.origins.of(component[0])
        file = "" if origin.source is main.source else origin.source.name
        return f"{file}#{pointer(*origin.steps)}"

    return _COMPONENT.sub(place, key)
