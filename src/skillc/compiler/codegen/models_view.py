"""Prepares the classes, fields and aliases that the models template prints."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from skillc.compiler.codegen.hints import Hints, field_arguments
from skillc.compiler.codegen.literals import docstring, literal
from skillc.compiler.codegen.shapes import (
    ANY,
    NULL,
    Bounded,
    Definition,
    Member,
    Reference,
    Shape,
    Simple,
    class_name,
    labels_in,
    literal_values,
    options,
    union,
    without_bounds,
    without_null,
)
from skillc.compiler.spec.model import Spec
from skillc.core.jsonvalue import json_type, pointer, split_pointer
from skillc.core.names import deduplicate, snake_case

# Listed here, so that a newer pydantic cannot rename an attribute.
_MODEL_ATTRIBUTES = frozenset(
    {"construct", "copy", "dict", "dump", "from_orm", "json", "mro", "parse", "parse_file"}
    | {"parse_obj", "parse_raw", "register", "schema", "schema_json", "update_forward_refs"}
    | {"validate", "model_computed_fields", "model_config", "model_construct", "model_copy"}
    | {"model_dump", "model_dump_json", "model_extra", "model_fields", "model_fields_set"}
    | {"model_json_schema", "model_parametrized_name", "model_post_init", "model_rebuild"}
    | {"model_validate", "model_validate_json", "model_validate_strings", "read_as"}
)
_COMPONENT = re.compile(r"(?<![^ ])/components/schemas/([^/ ]+)")
_IMPORTED_NAMES = frozenset(
    {"Annotated", "Any", "CONTRACT", "Decimal", "Field", "Fields", "Literal", "Model", "Nullable"}
    | {"Number", "Published", "TypeAlias", "TypeAliasType", "UUID"}
)


@dataclass(frozen=True)
class FieldView:
    """Each string is Python source, or is empty if the field has no such part."""

    name: str
    type: str
    alias: str
    """The wire name, where it differs."""
    options: str
    """The arguments of its `Field`: the alias and the bounds."""
    default: str
    required: bool
    constraints: dict[str, str]
    """By JSON Schema keyword."""
    description: str
    docstring: str


@dataclass(frozen=True)
class ClassView:
    name: str
    bases: str
    docstring: str
    schema: str
    fields: list[FieldView]


@dataclass(frozen=True)
class AliasView:
    declaration: str
    docstring: str


class ModelsView:
    def __init__(
        self, definitions: Mapping[str, Definition], names: Mapping[str, str], hints: Hints
    ) -> None:
        self._by_label = {
            one.label: definitions[one.same_as or key] for key, one in definitions.items()
        }
        self._names = names
        self._hints = hints
        self.classes = [
            self._class(definition, definition.members)
            for definition in definitions.values()
            if definition.members is not None and not definition.same_as
        ]
        self.aliases = self._aliases() + [
            AliasView(
                f"{names[key]}: TypeAlias = {names[definition.same_as]}",
                docstring("A name that names.json records for the same schema.", indent=0),
            )
            for key, definition in definitions.items()
            if definition.same_as and key in names
        ]

    def _class(self, definition: Definition, members: list[Member]) -> ClassView:
        attributes = attribute_names([member.wire_name for member in members])
        shadowed = set(attributes.values())
        base = "Model" if definition.pointers else "Fields"
        pointers = ", ".join(map(literal, definition.pointers))
        return ClassView(
            name=self._names[definition.key],
            bases=f'{base}, extra="allow"' if definition.is_open else base,
            docstring=docstring(*definition.notes),
            schema=pointers and f"CONTRACT.at({pointers})",
            fields=[
                self._field(member, attributes[member.wire_name], shadowed) for member in members
            ],
        )

    def _field(self, member: Member, attribute: str, shadowed: set[str]) -> FieldView:
        shape = _declared_shape(member)
        alias = "" if attribute == member.wire_name else literal(member.wire_name)
        arguments = [f"alias={alias}"] if alias else []
        if isinstance(bounded := without_null(shape), Bounded):
            arguments += field_arguments(bounded)
            shape = union([bounded.inner, *[NULL] * (NULL in options(shape))])
        hint = self._hints.with_bounds(shape, shadowed=shadowed)
        default = ""
        if member.has_default and member.default is not None:
            default = self._default(member, shape)
        elif not member.required:
            default = "None"
        if member.nullable and not member.required:
            hint = f"Nullable[{hint}]"
        elif default == "None" and hint not in ("Any", "None"):
            hint += " | None"
        return FieldView(
            name=attribute,
            type=hint,
            alias=alias,
            options=", ".join(arguments),
            default=default,
            required=member.required,
            constraints={name: literal(value) for name, value in member.constraints.items()},
            description=literal(member.notes[0]) if member.notes and member.notes[0] else "",
            docstring=docstring(*member.notes),
        )

    def _default(self, member: Member, shape: Shape) -> str:
        value, allowed = member.default, list(self._resolved(shape))
        if type(value) in (str, bool, int) and (
            ANY in allowed
            or Simple(json_type(value)) in allowed
            or (type(value) is not bool and value in literal_values(allowed))
        ):
            return literal(value)
        if Simple.NUMBER in allowed and type(value) in (int, float) and abs(value) < 2**53:
            return literal(float(value))
        return f"Field(default_factory=lambda: read_as({self._hints.of(shape)}, {literal(value)}))"

    def _resolved(self, shape: Shape) -> Iterator[Shape]:
        for option in options(without_bounds(shape)):
            target = self._by_label[option.label] if isinstance(option, Reference) else None
            yield from (
                self._resolved(target.shape) if target and target.members is None else [option]
            )

    def _aliases(self) -> list[AliasView]:
        """Sorts the aliases so that each follows those it uses. A recursive one is quoted."""
        aliases = {one.label: one for one in self._by_label.values() if one.members is None}
        uses = {}
        for label, alias in aliases.items():
            used = (self._by_label[inner].label for inner in labels_in(alias.shape))
            uses[label] = [inner for inner in used if inner in aliases]
        recursive = set()
        while True:
            try:
                order = list(TopologicalSorter(uses).static_order())
            except CycleError as error:
                recursive.add(error.args[1][0])
                uses[error.args[1][0]] = []
            else:
                return [self._alias(aliases[label], label in recursive) for label in order]

    def _alias(self, definition: Definition, is_recursive: bool) -> AliasView:
        name, hint = self._names[definition.key], self._hints.with_bounds(definition.shape)
        declaration = f"{name}: TypeAlias = {hint}"
        if is_recursive:
            declaration = f"{name} = TypeAliasType({literal(name)}, {literal(hint)})"
        return AliasView(declaration, docstring(*definition.notes, indent=0))


def _declared_shape(member: Member) -> Shape:
    return member.shape if member.required else without_null(member.shape)


def class_names(
    spec: Spec, definitions: Mapping[str, Definition], earlier: Mapping[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Returns the class names twice: by definition key, and as names.json records them.

    `earlier` is the last run's record. In a clash, a component schema wins over an inline one, and
    a component whose name is already a valid class name wins over other components. A
    definition that is the same as another gets a name only if it had one.
    """
    preferred, stable_keys = {}, {}
    for definition in sorted(definitions.values(), key=_rank):
        key = _stable_key(spec, definition.key)
        if definition.same_as and key not in earlier:
            continue
        stable_keys[definition.key] = key
        previous = earlier.get(key, "") if key != definition.key else ""
        preferred[key] = (
            previous
            if previous and class_name(previous) == previous.rstrip("_")
            else definition.preferred_name
        )
    names = deduplicate(preferred, _IMPORTED_NAMES, earlier)
    return {key: names[stable] for key, stable in stable_keys.items()}, dict(sorted(names.items()))


def attribute_names(wire_names: list[str]) -> dict[str, str]:
    """The attribute for each property of one model."""
    return deduplicate({name: snake_case(name, "field") for name in wire_names}, _MODEL_ATTRIBUTES)


def _rank(definition: Definition) -> tuple[bool, bool]:
    steps = split_pointer(definition.key)
    is_component = steps[:-1] == ["components", "schemas"]
    return not is_component, not is_component or steps[-1] != definition.preferred_name


def _stable_key(spec: Spec, key: str) -> str:
    """Identifies a component that bundling added by its source, since its name can change."""
    main = spec.origins[""]

    def place(component: re.Match[str]) -> str:
        if main.below("components", "schemas", component[1]).value is not None:
            return component[0]
        origin = spec.origins.of(component[0])
        file = "" if origin.source is main.source else origin.source.name
        return f"{file}#{pointer(*origin.steps)}"

    return _COMPONENT.sub(place, key)
