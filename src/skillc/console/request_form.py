"""The inputs with which the API page tries an operation, and the request that they make."""

from contextlib import suppress

from skillc.console.forms import Fields
from skillc.core.contract.model import Operation, Parameter
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import ABSENT, Json, MalformedJsonError, dumps, json_type, loads, pointer
from skillc.core.tools.tool import Tool, example_request
from skillc.core.wire.client import EncodedRequest, encode_request
from skillc.core.wire.codecs import BYTES, codec_for
from skillc.core.wire.encoding import as_text
from skillc.core.wire.forms import without_files
from skillc.core.wire.media import concrete, preferred_media
from skillc.core.wire.messages import Arguments, File
from skillc.core.wire.problems import Problem
from skillc.core.wire.validation import read_form


class RequestForm:
    """The gateway validates the inputs, as it does for any caller."""

    def __init__(self, operation: Operation) -> None:
        self._operation = operation
        self.parameters = {f"{p.location}.{p.name}": p for p in operation.parameters}
        self.hints = {name: _hint(parameter) for name, parameter in self.parameters.items()}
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

    def entered(self, fields: Fields) -> dict[str, str]:
        given = ((name, fields.get(name)) for name in (*self.parameters, "body"))
        return {name: text if isinstance(text, str) else "" for name, text in given}

    def request(self, fields: Fields) -> EncodedRequest:
        try:
            return encode_request(self._operation, self._arguments(fields))
        except Problem as problem:
            reasons = (f"{pointer(*issue.path)} {issue.message}" for issue in problem.issues)
            raise SkillcError(f"Nothing was sent: {'; '.join(reasons)}") from None

    def _arguments(self, fields: Fields) -> Arguments:
        values = self.entered(fields)
        arguments = Arguments(media_type=concrete(self.media.media_type) if self.media else None)
        for name, parameter in self.parameters.items():
            if values[name]:
                arguments.at(parameter.location)[parameter.name] = _value(parameter, values[name])
        text = values["body"].replace("\r\n", "\n")  # A browser sends each line break as CRLF.
        if self.takes_json and text.strip():
            arguments.body = _json("The body", text)
        elif not self.takes_json and (uploads := _uploads(fields, "file")):
            if len(uploads) > 1:
                raise SkillcError("Nothing was sent: the body is one file, and you chose several.")
            arguments.body = uploads[0].content
            if self.media and "*" in self.media.media_type:
                arguments.media_type = uploads[0].media_type
        elif text.strip():
            arguments.body = text.encode()
        if self._codec.has_fields:
            arguments.body = self._with_files(arguments.body, fields)
        return arguments

    def _with_files(self, typed: Json, fields: Fields) -> Json:
        """Adds the chosen files to what was typed. Too many are the gateway's to refuse."""
        body = {} if typed is ABSENT else typed
        if not isinstance(body, dict):
            raise SkillcError("The body must be a JSON object with the form's fields.")
        for name in self.file_fields:
            if uploads := _uploads(fields, f"file.{name}"):
                items = body.get(name, [])
                body[name] = [*(items if isinstance(items, list) else [items]), *uploads]
        return body


def _hint(parameter: Parameter) -> str:
    place, types = parameter.location.removesuffix("s"), parameter.schema.types - {"null"}
    if types == {"array"}:
        return f"{place}, a JSON list"
    return f"{place}, a JSON object" if types == {"object"} else place


def _value(parameter: Parameter, text: str) -> Json:
    """Lists and objects are entered as JSON."""
    types = parameter.schema.types
    if "string" not in types and text.lstrip().startswith(("[", "{")):
        return _json(f"The parameter {parameter.name}", text)
    with suppress(MalformedJsonError):
        value = loads(text)
        is_container = isinstance(value, list | dict) and json_type(value) in types
        if parameter.media_type or is_container or "string" not in types:
            return value
    return text


def _json(label: str, text: str) -> Json:
    try:
        return loads(text)
    except MalformedJsonError as error:
        raise SkillcError(f"{label} is not JSON: {error}") from None


def _uploads(fields: Fields, name: str) -> list[File]:
    return [file for file in fields.getlist(name) if isinstance(file, File)]
