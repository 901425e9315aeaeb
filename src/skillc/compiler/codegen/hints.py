"""Writes shapes as Python type hints, using the types of datamodel-code-generator.

The library's schema parser is not used: it takes a quarter of a small run to import, and it
settles name clashes by order.
"""

import ast
import re
from collections.abc import Collection, Mapping
from functools import lru_cache

from datamodel_code_generator import DatetimeClassType, PythonVersion
from datamodel_code_generator.model.types import DataTypeManager
from datamodel_code_generator.types import DataType, Types

from skillc.compiler.codegen.literals import literal
from skillc.compiler.codegen.shapes import (
    Bounded,
    ListOf,
    Literals,
    MapOf,
    Reference,
    Shape,
    Simple,
    UnionOf,
    without_bounds,
)

_TYPES = DataTypeManager(
    PythonVersion.PY_311,
    use_standard_collections=True,
    use_standard_primitive_types=True,
    use_union_operator=True,
    target_datetime_class=DatetimeClassType.Datetime,
)
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[\w.]+""")
_FIELD_ARGUMENTS = {
    "minimum": "ge",
    "exclusiveMinimum": "gt",
    "maximum": "le",
    "exclusiveMaximum": "lt",
    **dict.fromkeys(("minLength", "minItems"), "min_length"),
    **dict.fromkeys(("maxLength", "maxItems"), "max_length"),
}
_HOME_MODULES = {
    **dict.fromkeys(("str", "int", "bool", "bytes", "list", "dict"), "_builtins"),
    **dict.fromkeys(("date", "datetime"), "_datetime"),
}


class Hints:
    """`names` maps the labels in shapes to the names of classes and aliases."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self._names = names

    def of(self, shape: Shape, *, module: str = "", shadowed: Collection[str] = ()) -> str:
        """`module` is where the models are; `shadowed` has the names that the scope redefines."""
        return self.with_bounds(without_bounds(shape), module=module, shadowed=shadowed)

    def with_bounds(self, shape: Shape, *, module: str = "", shadowed: Collection[str] = ()) -> str:
        """For a field or an alias, where pydantic checks them."""

        def qualified(match: re.Match[str]) -> str:
            token = match.group()
            if token[0] in "'\"":
                return literal(ast.literal_eval(token))
            if token in self._names:
                return f"{module}.{self._names[token]}" if module else self._names[token]
            if token in shadowed and token in _HOME_MODULES:
                return f"{_HOME_MODULES[token]}.{token}"
            return token

        return _TOKEN.sub(qualified, _hint(shape))


def field_arguments(shape: Bounded) -> list[str]:
    return [f"{_FIELD_ARGUMENTS[keyword]}={value}" for keyword, value in shape.bounds]


@lru_cache(maxsize=4096)
def _hint(shape: Shape) -> str:
    return _data_type(shape).type_hint


def _data_type(shape: Shape) -> DataType:
    match shape:
        case Simple.NUMBER:
            return _TYPES.data_type(type="Number")
        case Simple.FILE:  # The name is qualified, since a spec may have a schema named File.
            return _TYPES.data_type(type="skillc.runtime.File")
        case Simple():
            return _TYPES.get_data_type(Types[shape.value.replace("-", "_")])
        case Literals(values):
            return _TYPES.data_type(literals=list(values))
        case ListOf(inner):
            return _TYPES.data_type(data_types=[_data_type(inner)], is_list=True)
        case MapOf(inner):
            return _TYPES.data_type(data_types=[_data_type(inner)], is_dict=True)
        case Bounded(inner):
            field = f"Field({', '.join(field_arguments(shape))})"
            return _TYPES.data_type(type=f"Annotated[{_hint(inner)}, {field}]")
        case Reference(label):
            return _TYPES.data_type(type=label)
        case UnionOf(options):
            return _TYPES.data_type(data_types=list(map(_data_type, options)))
