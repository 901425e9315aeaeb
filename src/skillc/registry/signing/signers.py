"""Reads an allowed-signers file, as git and `ssh-keygen -Y verify` do."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path

from skillc.core.errors import SkillcError
from skillc.registry.signing.ssh import parse_public_key

_WORD = re.compile(r'(?:"[^"]*"|[^\s"])+')
_OPTION = re.compile(r'(?:"[^"]*"|[^,"])+')
_KEY_TYPES = ("ssh-", "ecdsa-", "sk-")
_TIME_FORMATS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


@dataclass(frozen=True)
class _Line:
    principals: list[str]
    public_key: bytes
    namespaces: list[str]
    valid_after: datetime
    valid_before: datetime


class AllowedSigners:
    def __init__(self, path: Path) -> None:
        try:
            text = path.expanduser().read_text("utf-8-sig")
        except OSError as error:
            raise SkillcError(f"cannot read the signers in {path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise SkillcError(f"cannot read the signers in {path}: save it as UTF-8") from None
        self._lines: list[_Line] = []
        for number, line in enumerate(map(str.strip, text.splitlines()), 1):
            try:
                self._lines += _parse(line) if line and not line.startswith("#") else ()
            except ValueError as error:
                raise SkillcError(f"{path}:{number}: {error}") from None
        if not self._lines:
            raise SkillcError(f"{path} lists no Ed25519, ECDSA or RSA key")

    def lists(self, public_key: bytes, namespace: str, time: datetime) -> bool:
        return bool(self._valid(public_key, namespace, time))

    def names(
        self, public_key: bytes, namespace: str, time: datetime, claimed: str | None = None
    ) -> list[str]:
        """Who signed with this key: the person's name and then any other names, or nothing.

        A key that is listed by name belongs to that person, whatever the signer claims. A key
        that is listed with a pattern may sign for any `claimed` person who matches it.
        """
        lines = self._valid(public_key, namespace, time)
        if not lines:
            return []
        # A line for another namespace or time still shows whose key it is.
        own = [
            name
            for line in (*lines, *self._lines)
            if line.public_key == public_key
            for name in line.principals
            if not re.search("^!|[*?]", name)
        ]
        if claimed and any(_matches(claimed, line.principals) for line in lines):
            return list(dict.fromkeys([claimed, *own]))
        return list(dict.fromkeys(own))

    def _valid(self, public_key: bytes, namespace: str, time: datetime) -> list[_Line]:
        return [
            line
            for line in self._lines
            if line.public_key == public_key
            and _matches(namespace, line.namespaces)
            and line.valid_after <= time <= line.valid_before
        ]


class AnySigner:
    """Used when there is no signers file. It accepts the name that each signer claims."""

    def names(
        self, public_key: bytes, namespace: str, time: datetime, claimed: str | None = None
    ) -> list[str]:
        return [claimed] if claimed else []


def _parse(line: str) -> list[_Line]:
    """Skips certificate authorities and security keys, so that a file can be shared with git."""
    principals, *rest = _WORD.findall(line) or [""]
    options = {}
    if rest and not rest[0].startswith(_KEY_TYPES):
        for option in _OPTION.findall(rest.pop(0)):
            name, _, value = option.partition("=")
            options[name.lower()] = value.strip('"')
    if len(rest) < 2 or not rest[0].startswith(_KEY_TYPES):
        raise ValueError("expected a name and a public key: ana@example.com ssh-ed25519 AAAA...")
    if "cert-authority" in options or rest[0].startswith("sk-"):
        return []
    if unknown := options.keys() - {"namespaces", "valid-after", "valid-before"}:
        raise ValueError(f"unknown option {min(unknown)!r}")
    if (public_key := parse_public_key(" ".join(rest[:2]))) is None:
        raise ValueError("this is not a whole Ed25519, ECDSA or RSA public key")
    return [
        _Line(
            [name for name in principals.strip('"').split(",") if name],
            public_key,
            options.get("namespaces", "*").split(","),
            _time(options.get("valid-after", "19700101Z")),
            _time(options.get("valid-before", "99990101Z")),
        )
    ]


def _time(text: str) -> datetime:
    digits = text.upper().removesuffix("Z")
    try:
        moment = datetime.strptime(digits, _TIME_FORMATS[len(digits)])
    except (KeyError, ValueError):
        raise ValueError(f"{text!r} is not a time such as 20260131 or 202601310930Z") from None
    return moment.astimezone(UTC) if digits == text else moment.replace(tzinfo=UTC)


def _matches(name: str, patterns: list[str]) -> bool:
    found = [p for p in patterns if fnmatchcase(name, p.removeprefix("!").replace("[", "[[]"))]
    return bool(found) and not any(pattern.startswith("!") for pattern in found)
