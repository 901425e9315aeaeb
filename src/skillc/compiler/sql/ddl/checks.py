"""Finds the values that a CHECK allows, where it lists them."""

from skillc.compiler.sql.catalog import Value
from skillc.compiler.sql.ddl.cursor import Cursor, is_name, string_value, unquoted

# pg_dump adds these casts, which change no value.
_CASTS = frozenset({"text", "character", "varying", "varchar", "integer", "bigint", "smallint"})
_BRACKETS = frozenset("()[]")


def listed_values(condition: Cursor) -> tuple[str, tuple[Value, ...]] | None:
    """The column and the values of `column IN (...)`, also as pg_dump writes it."""
    words, is_cast = [], False
    for word in condition.rest:
        is_cast = word == "::" or (is_cast and word in _CASTS)
        if not is_cast and word not in _BRACKETS:
            words.append(word)
    if words[1:4] == ["is", "null", "or"] and words[4:5] == words[:1]:
        words = words[4:]  # A CHECK lets null pass in any case.
    match words:
        case [name, "in", *listed] | [name, "=", "any", "array", *listed] | [name, "=", *listed]:
            values = _literals(listed)
            return (unquoted(name), values) if values and is_name(name) else None
    return None


def _literals(words: list[str]) -> tuple[Value, ...] | None:
    items: list[list[str]] = [[]]
    for word in words:
        if word == ",":
            items.append([])
        else:
            items[-1].append(word)
    values: list[Value] = []
    for item in items:
        match item:
            case [digits] | ["-", digits] if digits.isdecimal() and len(digits) < 20:
                values.append(int("".join(item)))
            case [word] if word[0] == "'" and (text := string_value(word)) is not None:
                values.append(text)
            case _:
                return None
    return tuple(dict.fromkeys(values))


def allowed(lists: list[tuple[Value, ...]], type_name: str) -> tuple[Value, ...] | None:
    """What all of the lists allow, as values of this type. None if that is not known."""
    if type_name in ("int2", "int4", "int8"):
        try:
            lists = [tuple(map(int, one)) for one in lists]  # pg_dump quotes negative numbers.
        except ValueError:
            return None
    elif any(isinstance(value, int) for one in lists for value in one):
        return None
    common = [value for value in lists[0] if all(value in one for one in lists)] if lists else ()
    return tuple(common) or None
