"""The Jinja environment of the pages. Whatever a template prints is escaped."""

from datetime import datetime
from urllib.parse import quote, urlencode

import jinja2
from markupsafe import Markup

from skillc.core.builtin import TEMPLATES
from skillc.core.diagnostics import counted, printable_lines
from skillc.core.jsonvalue import Json, dumps

STATIC = TEMPLATES / "console" / "static"


def link(*segments: object, **query: object) -> str:
    """A path in the console. Empty query values are left out."""
    path = "/" + "/".join(quote(str(segment), safe="") for segment in segments)
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


def milliseconds(value: float | None) -> str:
    if value is None:
        return "-"
    if value >= 1000:
        return f"{value / 1000:,.1f} s"
    return f"{value:.0f} ms" if value >= 100 else f"{value:.1f} ms"


def status_tone(status: int | None) -> str:
    if status is None or 400 <= status < 500:
        return "warn"
    return "good" if status < 400 else "bad"


def _visible(value: object) -> object:
    """Spells out invisible characters, since a reviewer must see the code that runs."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return "" if value is None else value
    return printable_lines(value.replace("\r\n", "\n").expandtabs(4))


def _with_code(text: str) -> Markup:
    """Shows the `commands` in a message as code."""
    pieces = str(_visible(text)).split("`")
    if len(pieces) % 2 == 0:
        pieces = ["`".join(pieces)]
    return Markup().join(
        Markup("<code>{}</code>").format(piece) if index % 2 else piece
        for index, piece in enumerate(pieces)
    )


def _time(text: str) -> Markup:
    try:
        shown = f"{datetime.fromisoformat(text):%Y-%m-%d %H:%M:%S}"
    except (ValueError, TypeError):  # SQLite lets a column hold anything.
        shown = text
    return Markup('<time datetime="{0}" title="{0}">{1}</time>').format(text, shown)


def _json(value: Json) -> str:
    return dumps(value, indent=2)


environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(TEMPLATES / "console"),
    undefined=jinja2.StrictUndefined,
    autoescape=True,
    finalize=_visible,
    trim_blocks=True,
    lstrip_blocks=True,
)
environment.globals |= {"link": link, "counted": counted}
environment.filters |= {
    "code": _with_code,
    "json": _json,
    "ms": milliseconds,
    "number": "{:,}".format,
    "time": _time,
    "tone": status_tone,
}
