"""The API pages: each skill's operations, and a form that sends one to the gateway."""

import time
from contextlib import suppress
from dataclasses import dataclass

import httpx
from starlette.datastructures import UploadFile
from starlette.responses import Response

from skillc.console import reference
from skillc.console.visit import Page, PageError, Visit
from skillc.core.contract.model import Operation, Parameter
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import ABSENT, Json, MalformedJsonError, dumps, loads, pointer
from skillc.core.tools.tool import Tool, all_tools, example_request
from skillc.core.wire.client import encode_request
from skillc.core.wire.codecs import BYTES, codec_for
from skillc.core.wire.encoding import as_text
from skillc.core.wire.forms import without_files
from skillc.core.wire.media import concrete, preferred_media
from skillc.core.wire.messages import OCTET_STREAM, Arguments, File
from skillc.core.wire.problems import Problem
from skillc.core.wire.tls import tls_context
from skillc.core.wire.validation import read_form
from skillc.registry import versions
from skillc.registry.status import status

_SHOWN_BYTES = 100_000
_GRACE_SECONDS = 30


@dataclass(frozen=True)
class TrialAnswer:
    status: int
    duration_ms: float
    call_id: str | None
    headers: list[tuple[str, str]]
    body: str


class RequestForm:
    """The inputs for one operation. The gateway validates them, as it does for any caller."""

    def __init__(self, operation: Operation) -> None:
        self.parameters = {f"{p.location}.{p.name}": p for p in operation.parameters}
        self.media = preferred_media(operation.body_content) if operation.body_content else None
        self._codec = codec_for(self.media) if self.media else BYTES
        self.file_fields, self.takes_json = self._codec.file_fields, self._codec.follows_schema

    def example(self, tool: Tool) -> dict[str, str]:
        sample = example_request(tool) or Arguments()
        values = {
            name: as_text(sample.at(parameter.location).get(parameter.name, ""))
            for name, parameter in self.parameters.items()
        }
        body = sample.body
        if (form := read_form(tool.contract, tool.operation, sample)) is not ABSENT:
            body = without_files({k: v for k, v in form.items() if k not in self.file_fields})
        if isinstance(body, bytes):
            return values | {"body": body.decode(errors="ignore") if b"\0" not in body else ""}
        return values | {"body": "" if body is ABSENT else dumps(body, indent=2)}

    def entered(self, visit: Visit) -> dict[str, str]:
        given = ((name, visit.form.get(name)) for name in (*self.parameters, "body"))
        return {name: text if isinstance(text, str) else "" for name, text in given}

    def arguments(self, visit: Visit) -> Arguments:
        values = self.entered(visit)
        arguments = Arguments(media_type=concrete(self.media.media_type) if self.media else None)
        for name, parameter in self.parameters.items():
            if values[name]:
                arguments.at(parameter.location)[parameter.name] = _value(parameter, values[name])
        text = values["body"].replace("\r\n", "\n")  # A browser sends each line break as CRLF.
        if self.takes_json and text.strip():
            try:
                arguments.body = loads(text)
            except MalformedJsonError as error:
                raise SkillcError(f"The body is not JSON: {error}") from None
        elif not self.takes_json and (uploads := _uploads(visit, "file")):
            arguments.body = uploads[0].content
            if self.media and "*" in self.media.media_type:
                arguments.media_type = uploads[0].media_type
        elif text.strip():
            arguments.body = text.encode()
        if self._codec.has_fields:
            fields = {} if arguments.body is ABSENT else arguments.body
            if not isinstance(fields, dict):
                raise SkillcError("The body must be a JSON object with the form's fields.")
            for name, field in self.file_fields.items():
                if uploads := _uploads(visit, f"file.{name}"):
                    fields[name] = uploads if field.takes_files else uploads[0]
            arguments.body = fields
        return arguments


def _value(parameter: Parameter, text: str) -> Json:
    """Lists and objects are entered as JSON."""
    if parameter.media_type or "string" not in parameter.schema.types:
        with suppress(MalformedJsonError):
            return loads(text)
    return text


def _uploads(visit: Visit, name: str) -> list[File]:
    return [
        File(upload.file.read(), upload.filename, upload.content_type or OCTET_STREAM)
        for upload in visit.form.getlist(name)
        if isinstance(upload, UploadFile) and upload.filename
    ]


def _send(visit: Visit, prefix: str, operation: Operation, arguments: Arguments) -> TrialAnswer:
    """The call is made with the person's own credential, so it has their scopes and their name."""
    if hint := _why_not_sendable(visit):
        raise SkillcError(hint)
    assert visit.person
    try:
        request = encode_request(operation, arguments)
    except Problem as problem:
        reasons = (f"{pointer(*issue.path)} {issue.message}" for issue in problem.issues)
        raise SkillcError(f"Nothing was sent: {'; '.join(reasons)}") from None
    headers = request.headers | {"Authorization": f"Bearer {visit.person.credential}"}
    started, content = time.perf_counter(), b""
    try:
        with httpx.stream(
            request.method,
            f"{visit.settings.gateway_url}{prefix}{request.target}",
            headers={
                name.encode(): value.encode("latin-1", "replace") for name, value in headers.items()
            },
            content=request.body,
            verify=tls_context(),
            timeout=operation.timeout + _GRACE_SECONDS,
        ) as response:
            for chunk in response.iter_bytes():
                if len(content := content + chunk) > _SHOWN_BYTES:
                    break
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        message = f"The gateway did not answer ({type(error).__name__}). Check `SKILLC_URL`."
        raise SkillcError(message) from None
    duration = (time.perf_counter() - started) * 1000
    call_id, lines = response.headers.get("x-call-id"), response.headers.multi_items()
    return TrialAnswer(response.status_code, duration, call_id, lines, _shown(content))


def _shown(content: bytes) -> str:
    with suppress(MalformedJsonError):
        return dumps(loads(content), indent=2)
    if b"\0" in content:
        return "(binary)"
    more = f"\n(cut off after {_SHOWN_BYTES:,} bytes)" if len(content) > _SHOWN_BYTES else ""
    return content[:_SHOWN_BYTES].decode(errors="replace") + more


def _why_not_sendable(visit: Visit) -> str:
    if not visit.settings.gateway_url:
        return "To send requests from here, start the console with a gateway in `SKILLC_URL`."
    if not (visit.person and visit.person.credential):
        return "To send requests from here, start the console with a key in `SKILLC_TOKEN`."
    return ""


def _operation_page(visit: Visit) -> Response:
    with visit.registry() as db:
        skill_ids = versions.skill_ids(db)
        if not (skill_id := visit.text("skill") or next(iter(skill_ids), "")):
            return visit.render("no_registry", section="api")
        [skill] = status(db, [skill_id], 0)
        released = [entry.version for entry in skill.versions if entry.digest]
        version = visit.number("version") or skill.active or max(released, default=1)
        contract = versions.require(db, skill_id, version).contract
    tools = {tool.operation.name: tool for tool in all_tools(contract)}
    name = visit.text("operation") or next(iter(tools), "")
    if name and name not in tools:
        raise PageError(404, "No such operation", f"Version {version} has no operation {name}.")
    page = {
        "skill_ids": skill_ids,
        "skill": skill,
        "released": released,
        "contract": contract,
        "tools": tools,
        "tool": tools.get(name),
    }
    if not name:
        return visit.render("api", **page)
    tool, answer, error = tools[name], None, ""
    form, is_post = RequestForm(tool.operation), visit.request.method == "POST"
    if is_post:
        try:
            prefix = f"/staging/{skill_id}/{version}"
            if visit.text("target") == "live":
                if version != skill.active:
                    raise SkillcError(f"Nothing was sent: version {version} is not the active one.")
                prefix = f"/skills/{skill_id}"
            answer = _send(visit, prefix, tool.operation, form.arguments(visit))
        except SkillcError as mistake:
            error = str(mistake)
    return visit.render(
        "api",
        400 if error else 200,
        **page,
        reference=reference.describe_operation(contract, tool.operation),
        form=form,
        values=form.entered(visit) if is_post else form.example(tool),
        answer=answer,
        error=error,
        hint=_why_not_sendable(visit),
    )


PAGES = [
    Page("GET", "/api", _operation_page),
    Page("GET", "/api/{skill}", _operation_page),
    Page("POST", "/api/{skill}", _operation_page),
]
