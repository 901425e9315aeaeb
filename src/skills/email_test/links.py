"""Checks a link, and shows only what the run's contract says of it.

Browsers and HTTP libraries disagree about odd URLs. So only a narrow form can match, one that
all of them read alike: no user name, backslash, white space, escaped host or dot segment.
"""

import re
from urllib.parse import unquote

from generated.email_test import models

from .expectations import REDACTED, path_fits

_URL = re.compile(
    r"(?P<scheme>https?)://(?P<host>[^/?#]*?)(?::(?P<port>[0-9]{1,5}))?"
    r"(?P<path>/[^?#]*)?(?P<query>\?[^#]*)?(?P<fragment>#.*)?",
    re.IGNORECASE | re.ASCII | re.DOTALL,
)
# Some servers decode a path before they resolve it, or cut a segment at its semicolon.
_DOT_SEGMENT = re.compile(r"[/\\]\.\.?([/\\;]|$)")
_AMBIGUOUS = re.compile(r"[\x00-\x20\x7f\\]")
_DEFAULT_PORTS = {"http": 80, "https": 443}


def check_link(url: str, contract: models.Contract, expected: models.Fingerprints) -> models.Link:
    parts = _URL.fullmatch(url)
    if parts is None:
        return models.Link(url=REDACTED, host_matches=False, purpose_matches=False)
    scheme, path = parts["scheme"].lower(), parts["path"] or "/"
    port = int(parts["port"] or _DEFAULT_PORTS[scheme])
    host = ".".join(map(_ascii_label, parts["host"].split("."))).lower()
    spellings = (f"{host}:{port}", host) if port == _DEFAULT_PORTS[scheme] else (f"{host}:{port}",)
    host_matches = contract.link_host in spellings and not re.search(r":[0-9]*$", host)

    segments = [unquote(segment) for segment in path.split("/")[1:]]
    is_plain = not (_AMBIGUOUS.search(path) or _DOT_SEGMENT.search(unquote(path)))
    purpose_matches = is_plain and path_fits(expected, segments)

    shown = f"{scheme}://{contract.link_host if host_matches else REDACTED}"
    if purpose_matches:
        shown += contract.link_path_prefix.rstrip("/")
    if any(segments[len(expected.path) if purpose_matches else 0 :]):
        shown += f"/{REDACTED}"
    shown += "".join(rest[0] + REDACTED for rest in (parts["query"], parts["fragment"]) if rest)
    return models.Link(url=shown, host_matches=host_matches, purpose_matches=purpose_matches)


def _ascii_label(label: str) -> str:
    """Maps no character to another, because Python's IDNA and that of browsers differ there."""
    if label.isascii() or len(label) > 63:
        return label
    return "xn--" + label.encode("punycode").decode()
