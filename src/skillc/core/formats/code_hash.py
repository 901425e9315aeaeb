"""The SHA-256 of a skill's sources.

Released rows hold these hashes, so the recipe must never change: a test pins one.
"""

import hashlib
from collections.abc import Mapping
from unicodedata import normalize

from skillc.core.jsonvalue import Json, as_decimal, dumps

SOURCES = "sources.json"
"""The generated file with all that the hash covers apart from Python packages."""


def hash_sources(
    parsed: Json,
    templates: Mapping[str, bytes],
    handlers: Mapping[str, bytes],
    shared: Mapping[str, bytes] | None = None,
) -> str:
    return hash_digests(parsed, *map(file_digests, (templates, handlers, shared or {})))


def hash_digests(
    parsed: Json,
    templates: Mapping[str, str],
    handlers: Mapping[str, str],
    shared: Mapping[str, str],
) -> str:
    written = {"spec": parsed, "templates": templates, "handlers": handlers}
    if shared:
        written["shared"] = shared
    return hashlib.sha256(_canonical(written).encode(errors="surrogatepass")).hexdigest()


def file_digests(files: Mapping[str, bytes]) -> dict[str, str]:
    return {
        normalize("NFC", name): hashlib.sha256(_normalize_line_ends(data)).hexdigest()
        for name, data in files.items()
    }


def _normalize_line_ends(data: bytes) -> bytes:
    """As in git, a file with a NUL is binary, and its bytes are all significant."""
    if b"\0" in data:
        return data
    return data.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _canonical(value: Json, key: str = "") -> str:
    if isinstance(value, dict):
        # The order of responses decides which one a handler's bare value answers with.
        names = list(value) if key == "responses" else sorted(value)
        return "{" + ",".join(f"{dumps(n)}:{_canonical(value[n], n)}" for n in names) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_canonical, value)) + "]"
    if value is None or isinstance(value, str | bool):
        return dumps(value)
    return "{}/{}".format(*as_decimal(value).as_integer_ratio())
