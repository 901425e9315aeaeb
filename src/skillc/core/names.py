"""Python names for whatever a spec calls things."""

import hashlib
import keyword
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import count

# Every Python has this one version of Unicode, so names do not depend on the interpreter.
_UNICODE = unicodedata.ucd_3_2_0
_WORD_CATEGORIES = frozenset({"Lu", "Ll", "Lt", "Lo", "Lm", "Nd", "Mn", "Mc"})


def snake_case(text: str, fallback: str) -> str:
    """`fallback` is put in front of a result that is empty or cannot start a name."""
    name = unicodedata.normalize("NFKC", "_".join(_words(text)).lower())
    return name if name[:1].isidentifier() else f"{fallback}_{name}".rstrip("_")


def pascal_case(text: str, fallback: str = "") -> str:
    name = unicodedata.normalize("NFKC", "".join(w[0].upper() + w[1:] for w in _words(text)))
    return name if name[:1].isidentifier() else fallback + name


def deduplicate(
    preferred: Mapping[str, str],
    reserved: Collection[str] = (),
    earlier: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """Gives each key its preferred name, or a distinct one close to it.

    A key keeps the name that it had `earlier`. Then keys that equal their preferred name choose,
    then the rest in order. A suffix comes from the key itself, not from its position.
    """
    names: dict[str, str] = {}
    taken: set[str] = set()
    earlier = earlier or {}

    def choices(key: str) -> Iterator[str]:
        preferred_name = preferred[key]
        yield (
            preferred_name + "_"
            if keyword.iskeyword(preferred_name) or preferred_name in reserved
            else preferred_name
        )
        digest = hashlib.sha256(key.encode()).hexdigest()
        for length in count(4):
            yield preferred_name + (
                digest[:length].upper() if preferred_name[0].isupper() else f"_{digest[:length]}"
            )

    def give(key: str, options: Iterable[str]) -> None:
        for name in options:
            if key not in names and name not in taken and name not in reserved:
                names[key] = name
                taken.add(name)
            if key in names:
                return

    for key in filter(preferred.__contains__, earlier):
        options = choices(key)
        if earlier[key] in (next(options), next(options)):
            give(key, [earlier[key]])
    for key in sorted(preferred, key=lambda key: key != next(choices(key))):
        give(key, choices(key))
    return {key: names[key] for key in preferred}


def _words(text: str) -> list[str]:
    known = "".join(" " if _UNICODE.category(c) == "Cn" else c for c in text)
    words = [""]
    folded = unicodedata.normalize("NFKC", known)
    for index, character in enumerate(folded):
        if _UNICODE.category(character) not in _WORD_CATEGORIES or not (
            f"a{character}".isidentifier()
        ):
            words.append("")
        elif words[-1] and _starts_word(words[-1][-1], character, folded[index + 1 : index + 3]):
            words.append(character)
        else:
            words[-1] += character
    return [word for word in words if word]


def _starts_word(before: str, character: str, after: str) -> bool:
    if not character.isupper():
        return False
    plural_acronym = after[:1] == "s" and not after[1:].islower()  # userIDs
    return not before.isupper() or (after[:1].islower() and not plural_acronym)
