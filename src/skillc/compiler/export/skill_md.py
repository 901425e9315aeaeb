"""A skill as an Agent Skills folder."""

import json
import re
import shlex
from dataclasses import dataclass

from skillc.compiler.codegen.rendering import Renderer
from skillc.core.contract.model import Contract
from skillc.core.jsonvalue import dumps
from skillc.core.schema.model import ALL_TYPES, Schema, type_names
from skillc.core.tools.descriptions import describe, paragraphs, shortened
from skillc.core.tools.schemas import expand
from skillc.core.tools.tool import Tool, example_request, offered_tools, within_length
from skillc.core.wire.client import EncodedRequest, encode_request
from skillc.core.wire.codecs import codec_for
from skillc.core.wire.problems import CODES, Problem

_MAX_NAME_LENGTH = 64
_MAX_DESCRIPTION_LENGTH = 1024
_MAX_LINES = 450
_MAX_ABOUT_LINES = 60
_MAX_CELL_LENGTH = 400
_NOT_DESCRIBED = (
    *(Schema.type, Schema.properties, Schema.items, Schema.required),
    *(Schema.additional_properties, Schema.any_of, Schema.one_of),
)

_ADVICE = {
    "malformed_request": "Send valid JSON.",
    "unauthenticated": "Stop, and ask the user for a valid token.",
    "forbidden": "Stop. Only an operator can grant the scope.",
    "not_found": "Check the path. The skill may have been disabled.",
    "method_not_allowed": "Use the method that is shown for the operation.",
    "too_large": "Send less.",
    "unsupported_media_type": "Use the Content-Type that is shown for the operation.",
    "validation_failed": "Fix each entry of `errors`, or else what `detail` says, then call again.",
    "not_implemented": "Stop, and tell the user.",
    "unavailable": "Wait for `Retry-After` seconds. Before repeating a write, check its outcome.",
}
_UNCERTAIN = "A write may have happened: check before repeating it. Report the `call_id`."


@dataclass(frozen=True)
class Section:
    """One operation, as the templates print it."""

    tool: str
    title: str
    description: str
    route: str
    effect: str
    scopes: str
    arguments: list[tuple[str, ...]]
    answers: list[tuple[str, ...]]
    example: str


def folder_name(skill_id: str) -> str:
    name = skill_id.replace("_", "-")
    return (
        name if len(name) <= _MAX_NAME_LENGTH else within_length(name, skill_id, _MAX_NAME_LENGTH)
    )


def skill_folder(contract: Contract, renderer: Renderer) -> dict[str, str]:
    tools = offered_tools(contract)
    info, name = contract.document.get("info", {}), folder_name(contract.skill_id)
    sections = [_section(tool) for tool in tools]
    operations = renderer.render("export/operations.md", {"sections": sections})
    is_inline = operations.count("\n") <= _MAX_LINES - 2 * _MAX_ABOUT_LINES
    about = info.get("description") or info.get("summary", "")
    errors = [
        (str(status), f"`{code}`", meaning, _ADVICE.get(code, _UNCERTAIN))
        for code, (status, meaning) in CODES.items()
    ]
    page = {
        "name": _scalar(name),
        "description": _scalar(_when_to_use(about or info.get("title", ""), tools)),
        "skill_id": contract.skill_id,
        "version": contract.version,
        "title": _line(info.get("title", "")) or contract.skill_id,
        "about": "\n".join(about.strip().splitlines()[:_MAX_ABOUT_LINES]),
        "uses": [section.title for section in sections[:30]],
        "operations": operations if is_inline else "",
        "errors": errors,
    }
    definitions = dumps([tool.definition for tool in tools], indent=1)
    return {
        f"{name}/SKILL.md": renderer.render("export/SKILL.md", page),
        f"{name}/references/operations.md": operations,
        f"{name}/references/tools.json": definitions + "\n",
    }


def _when_to_use(about: str, tools: list[Tool]) -> str:
    what = shortened(_line(about.strip().partition("\n\n")[0]), _MAX_DESCRIPTION_LENGTH // 2)
    tasks = "; ".join(tool.title.rstrip(".") for tool in tools)
    text = f"{what.rstrip('.')}. Use it for these tasks: {tasks}.".lstrip(". ")
    # Agents read this inside XML tags of their own.
    return shortened(text.replace("<", "\u2039").replace(">", "\u203a"), _MAX_DESCRIPTION_LENGTH)


def _scalar(text: str) -> str:
    """A YAML string. Readers take any `---` for the end of the front matter."""
    return json.dumps(text, ensure_ascii=False).replace("---", r"-\x2d-").replace("---", r"-\x2d-")


def _line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def _cell(text: str) -> str:
    return shortened(_line(text), _MAX_CELL_LENGTH).replace("|", r"\|")


def _section(tool: Tool) -> Section:
    operation, schema = tool.operation, tool.inputs.node
    hints = tool.annotations
    writing = "It writes, and is safe to repeat." if hints["idempotentHint"] else "It writes."
    scopes = (" and ".join(f"`{scope}`" for scope in sorted(needed)) for needed in operation.scopes)
    return Section(
        tool=tool.name,
        title=_cell(tool.title),
        description=paragraphs(tool.deprecation, operation.description),
        route=_line(f"{operation.method} /skills/{tool.contract.skill_id}{operation.path}"),
        effect="It only reads." if hints["readOnlyHint"] else writing,
        scopes=_line(", or ".join(scopes)),
        arguments=[_argument(tool, name, member) for name, member in schema.properties.items()],
        answers=[
            (response.status, _cell(response.description)) for response in operation.responses
        ],
        example=_curl(tool),
    )


def _argument(tool: Tool, name: str, schema: Schema) -> tuple[str, ...]:
    inputs, types = tool.inputs, schema.types
    parameter = inputs.parameters.get(name)
    whole_body = "body" if inputs.is_flat else "the whole body"
    return (
        f"`{name}`",
        _cell(f"{parameter.location}: `{parameter.name}`") if parameter else whole_body,
        "any" if types == ALL_TYPES else " or ".join(type_names(types)),
        "yes" if name in inputs.node.required else "no",
        _cell(describe(expand(schema).without(*_NOT_DESCRIBED))),
    )


def _curl(tool: Tool) -> str:
    """A fenced shell command, in which the spec's text is always quoted."""
    arguments = example_request(tool)
    try:
        request = encode_request(tool.operation, arguments) if arguments else None
    except Problem:
        request = None
    if request is None:
        return ""
    method = "--head" if request.method == "HEAD" else f"-X {request.method}"
    target = shlex.quote(f"/skills/{tool.contract.skill_id}{request.target}")
    lines = [f'curl -sS -g {method} "$SKILLC_URL"{target}']
    lines.append('-H "Authorization: Bearer $SKILLC_TOKEN"')
    parts = _curl_parts(tool, request)
    for name, value in request.headers.items():
        if parts and name == "Content-Type":
            continue  # curl chooses the boundary.
        header = f"{name}: {value}".encode("latin-1", "replace").decode(errors="replace")
        lines.append(f"-H {shlex.quote(header)}")
    if parts:
        lines += parts
    elif request.body is not None and tool.inputs.media:
        codec = codec_for(tool.inputs.media)
        is_inline = codec.follows_schema
        data = request.body.decode() if is_inline else ""
        lines.append(f"--data-raw {shlex.quote(data)}" if is_inline else "--data-binary @FILE")
    command = " \\\n  ".join(lines)
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`+", command + "`")))
    return f"{fence}sh\n{command}\n{fence}"


def _curl_parts(tool: Tool, request: EncodedRequest) -> list[str]:
    media = tool.inputs.media
    if not (media and request.body):
        return []
    parts = codec_for(media).parts(request.body, request.headers["Content-Type"])
    return [
        f"-F {shlex.quote(f'{part.name}=@FILE;type={part.media_type}')}"
        if part.filename
        else f"--form-string {shlex.quote(f'{part.name}={part.content.decode()}')}"
        for part in parts
    ]
