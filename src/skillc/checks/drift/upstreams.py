"""Loads an upstream's current spec, and finds the changes that matter to a skill that calls it."""

import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import httpx

from skillc.compiler.diff import Change, Impact, rules
from skillc.compiler.diff.change import merged, shown
from skillc.compiler.diff.operations import operation_changes, paired, route, title
from skillc.compiler.spec.files import Files, Unresolved, allowed_root
from skillc.compiler.spec.load import load_document
from skillc.compiler.spec.validation import mapping_at
from skillc.core.contract.model import Api, Operation
from skillc.core.contract.reader import operations_in, read_api
from skillc.core.contract.upstreams import security_schemes
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import Json
from skillc.core.project import Project
from skillc.core.schema.views import Direction
from skillc.core.wire.paths import PLACEHOLDER
from skillc.effects.upstream.runtime.http import failure_reason, trust_store

_FETCH_SECONDS = 30
# skillc raises the same error for these, whether or not a spec declares them.
_EXPECTED_STATUS = re.compile(r"may now answer (5..|401|403|407|408|429|default)")
_OPENED = re.compile(r"Properties (false was removed|went from false to true)")
_TYPED_FORMAT = {
    False: re.compile(r"\bint(32|64)\b"),
    True: re.compile(r"\b(int(32|64)|date|uuid)\b"),
}


def current_api(project: Project, stored: Api, source: str, ca_file: str | None) -> Api:
    """Reads the stored operations again from `source`, a URL or a path. Raises SkillcError."""
    if not source.lower().startswith(("http://", "https://")):
        is_url = source.startswith("file:")
        path = Path(url2pathname(urlsplit(source).path) if is_url else source).resolve()
        if not path.is_file():
            raise SkillcError("it is neither an http or https URL nor a file")
        return _load(project, stored, path)
    with tempfile.TemporaryDirectory(prefix="skillc-drift-") as folder:
        path = Path(folder).resolve() / "downloaded" / "openapi.yaml"
        path.parent.mkdir()
        path.write_bytes(_download(source, ca_file, project.limits.spec_bytes))
        return _load(replace(project, root=path.parent), stored, path)


def _download(url: str, ca_file: str | None, limit: int) -> bytes:
    """Downloads a spec. No error message quotes the URL, which may hold a token."""
    content = bytearray()
    verify = trust_store(ca_file, "the upstream's CA_FILE")
    try:
        with httpx.stream(
            "GET",
            url,
            verify=verify,
            timeout=_FETCH_SECONDS,
            follow_redirects=True,
            trust_env=False,
        ) as response:
            if response.status_code != 200:
                raise SkillcError(f"the server answered {response.status_code}")
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > limit:
                    raise SkillcError(f"the spec has more than {limit:,} bytes")
    except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError) as error:
        raise SkillcError(f"the download failed: {failure_reason(error)}") from None
    return bytes(content)


def _load(project: Project, stored: Api, path: Path) -> Api:
    files, reason = Files(project, allowed_root(path)), ""
    try:
        wanted = _current_names(stored, files.read(path).value)
        document = load_document(files, path, only=wanted, validate=False)
        if not files.errors:
            return read_api(document.value, stored.limits)
    except Unresolved as error:
        reason = error.message
    if files.errors:
        reason = f"{files.errors[0].location}: {files.errors[0].message}"
    raise SkillcError(f"the current spec does not load: {reason}")


def _current_names(stored: Api, document: Json) -> set[str]:
    """A new operationId changes nothing on the wire, so operations are also found by route."""
    names = set(map(title, stored.operations.values()))
    routes = {PLACEHOLDER.sub("{}", route(operation)) for operation in stored.operations.values()}
    for path, item in mapping_at(document, "paths").items() if isinstance(document, dict) else ():
        for steps, operation in operations_in(item) if isinstance(item, dict) else ():
            own = f"{steps[-1].upper()} {path}"
            if isinstance(operation, dict) and PLACEHOLDER.sub("{}", own) in routes:
                names.add(str(operation.get("operationId", own)))
    return names


def changes_for_caller(stored: Api, current: Api, *, rich: bool) -> list[Change]:
    """The changes that may make a call fail, and deprecations and changes of server."""
    changes = [*_security_changes(stored, current), *_server_changes(stored, current)]
    for direction in ("request", "response"):
        for change in operation_changes(_one_way(stored, direction), _one_way(current, direction)):
            if change.rule == rules.OPERATION_DEPRECATED.id:
                changes.append(replace(change, impact=Impact.REVIEW))
            elif change.rule == rules.MEDIA_TYPE.id and direction == "response":
                # A skill asks for the media types that it knows, so only losing one matters.
                if not change.what.endswith("was added"):
                    changes.append(replace(change, impact=Impact.BREAKING, affected=""))
            elif change.breaks and not _is_harmless(change, direction, rich):
                changes.append(replace(change, affected=""))
    return merged(changes)


def _one_way(api: Api, direction: Direction) -> Api:
    """A copy of the API with only the requests, or only the responses, of its operations."""
    operations = {
        name: replace(operation, responses=())
        if direction == "request"
        else replace(operation, parameters=(), body=None)
        for name, operation in api.operations.items()
    }
    return replace(api, operations=operations)


def _is_harmless(change: Change, direction: Direction, rich: bool) -> bool:
    """Whether the change could break some caller, but not a skill."""
    # A skill sends the properties that it knows, and tolerates new ones in an answer.
    if change.rule in (rules.PROPERTY_ADDED.id, rules.SECURITY.id, rules.TOOL_RENAMED.id):
        return True
    if direction == "request":
        return False
    if change.rule == rules.FORMAT.id:
        return not _TYPED_FORMAT[rich].search(change.what)
    if change.rule == rules.OTHER_PROPERTIES.id:
        return bool(_OPENED.search(change.what))
    return bool(_EXPECTED_STATUS.fullmatch(change.what))


def _security_changes(stored: Api, current: Api) -> Iterator[Change]:
    for before, after in paired(stored, current):
        if before and after:
            had, offered = _alternatives(stored, before), _alternatives(current, after)
            lost = [held for held in had if not any(needed <= held for needed in offered)]
            if lost:
                # Which alternative a deployment uses is not in the spec.
                impact = Impact.BREAKING if lost == had else Impact.POSSIBLY_BREAKING
                what = f"its security is now {shown(_plain(after), 200)}, and no longer as stored"
                yield Change(rules.SECURITY.id, impact, title(after), what, before.pointer)


def _plain(operation: Operation) -> Json:
    return [{name: list(scopes) for name, scopes in one.items()} for one in operation.security]


def _alternatives(api: Api, operation: Operation) -> list[set[str]]:
    """What a request must carry for each security alternative, ignoring the schemes' names."""
    schemes, found = security_schemes(api), []
    for alternative in operation.security or ({},):
        needed = {f"scope {scope}" for scopes in alternative.values() for scope in scopes}
        for scheme in (schemes.get(name, {}) for name in alternative):
            parts = [scheme.get(key) for key in ("scheme", "in", "name")]
            needed.add(" ".join(filter(None, parts)).lower() or "bearer")
        found.append(needed)
    return found


def _server_changes(stored: Api, current: Api) -> Iterator[Change]:
    before, after = (
        [server.get("url") for server in api.document.get("servers", ())]
        for api in (stored, current)
    )
    if not set(before) <= set(after):
        what = f"its servers went from {shown(before)} to {shown(after)}"
        yield Change(rules.UPSTREAM.id, Impact.REVIEW, "", what, "/servers")
