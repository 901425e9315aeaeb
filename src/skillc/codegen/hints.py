"""Shapes to Python type hints, through datamodel-code-generator."""

import ast
import json
import re
from collections.abc import Collection, Iterable, Mapping

from datamodel_code_generator import DataModelType, DatetimeClassType, LiteralType, PythonVersion
from datamodel_code_generator.model import get_data_model_types
from datamodel_code_generator.parser.jsonschema import JsonSchemaParser

from skillc.codegen.literals import literal
from skillc.codegen.shapes import Shape, labels_in

# The parser's time grows faster than its input.
_SHAPES_IN_A_BATCH = 400
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\w+""")
# A spec may well have a schema named File.
_RUNTIME_TYPES = {"float": "Number", "Path": "skillc.runtime.File"}
_HOME_MODULES = {
    **dict.fromkeys(("str", "int", "bool", "bytes", "list", "dict"), "_builtins"),
    **dict.fromkeys(("date", "datetime"), "_datetime"),
}


class Hints:
    """`names` maps the labels in shapes to the names of classes and aliases."""

    def __init__(self, shapes: Iterable[Shape], names: Mapping[str, str]) -> None:
        self._names = names
        distinct = list({_key(shape): shape for shape in shapes}.values())
        self._hints: dict[str, str] = {}
        for start in range(0, len(distinct), _SHAPES_IN_A_BATCH):
            batch = distinct[start : start + _SHAPES_IN_A_BATCH]
            self._hints |= zip(map(_key, batch), _field_types(batch), strict=True)

    def of(self, shape: Shape, *, module: str = "", shadowed: Collection[str] = ()) -> str:
        """`module` is where the models are; `shadowed` has the names that the scope redefines."""

        def qualified(match: re.Match[str]) -> str:
            token = match.group()
            if token[0] in "'\"":
                return literal(ast.literal_eval(token))
            if token in self._names:
                return f"{module}.{self._names[token]}" if module else self._names[token]
            if token in shadowed and token in _HOME_MODULES:
                return f"{_HOME_MODULES[token]}.{token}"
            return _RUNTIME_TYPES.get(token, token)

        return _TOKEN.sub(qualified, self._hints[_key(shape)])


def _key(shape: Shape) -> str:
    return json.dumps(shape)


def _field_types(shapes: list[Shape]) -> list[str]:
    """The generator gets plain labels for names: left to itself, it renames by order of clashes."""
    properties = {f"f{index}": shape for index, shape in enumerate(shapes)}
    model = {"type": "object", "properties": properties, "required": list(properties)}
    closed = {"type": "object", "properties": {}, "additionalProperties": False}
    referenced = {label: closed for shape in shapes for label in labels_in(shape)}
    types = get_data_model_types(DataModelType.PydanticV2BaseModel, PythonVersion.PY_311)
    parser = JsonSchemaParser(
        json.dumps({"$defs": {"Shapes": model, **referenced}}),
        data_model_type=types.data_model,
        data_model_root_type=types.root_model,
        data_model_field_type=types.field_model,
        data_type_manager_type=types.data_type_manager,
        target_python_version=PythonVersion.PY_311,
        target_datetime_class=DatetimeClassType.Datetime,
        enum_field_as_literal=LiteralType.All,
        skip_root_model=True,
        use_standard_collections=True,
        use_union_operator=True,
        formatters=[],
    )
    parser.parse_raw()
    parsed = next(result for result in parser.results if result.class_name == "Shapes")
    return [field.type_hint for field in parsed.fields]
