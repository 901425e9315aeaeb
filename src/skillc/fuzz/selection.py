"""Which skills a command line means, and at which server."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from skillc.errors import SkillcError
from skillc.fuzz.results import TOKEN_VARIABLE
from skillc.project import Project, id_error

STAGING = re.compile(r"/staging/([a-z][a-z0-9_]*)/([0-9]{1,10})$")


def selected(
    ids: list[str] | None, url: str | None
) -> tuple[Project | None, list[str], str | None]:
    """A server's own skills can be named without a project."""
    if url is not None:
        url = _checked(url)
        if staged := STAGING.search(url):
            if set(ids or ()) - {staged[1]}:
                raise SkillcError(f"--url names the skill {staged[1]}, so no other can be fuzzed")
            ids = [staged[1]]
        elif ids:
            for skill in ids:
                if fault := id_error(skill):
                    raise SkillcError(f"{skill!r} is not a skill's id: {fault}")
            return None, list(dict.fromkeys(ids)), url
    project = Project.find()
    if skills := project.select(ids):
        return project, skills, url
    raise SkillcError("there is no skill to fuzz; make one with `skillc new ID`")


def _checked(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url)
        is_http = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        if is_http and url.isprintable() and set(url).isdisjoint("@?# "):
            return url.rstrip("/")
    # Not quoted, since it may hold a password.
    raise SkillcError(
        "--url must be a server's root, such as http://127.0.0.1:8000, or end in "
        f"/staging/ID/VERSION; it takes no query, and credentials go in {TOKEN_VARIABLE}"
    )
