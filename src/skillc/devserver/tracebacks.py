"""Shows a handler's exception to its developer, with the messages that the log masks."""

import linecache
from pathlib import Path

import skillc
from skillc.core.jsonvalue import Json
from skillc.core.wire.problems import Problem
from skillc.runtime.audit.masking import exception_messages
from skillc.runtime.audit.records import CallRecord

_SKILLC_FOLDER = Path(skillc.__file__).parent


def unmasked_exception(record: CallRecord, problem: Problem) -> Json:
    """Returns a copy of the record's exception with the real messages, or None."""
    if not (exception := record.error.get("exception")):
        return None
    cause = problem.__cause__
    messages = iter(exception_messages(cause) if cause else problem.exception_messages)
    first, *causes = (
        link | {"message": next(messages, link["message"])}
        for link in (exception, *exception.get("causes", ()))
    )
    return first | {"causes": causes}


def traceback_lines(exception: Json) -> list[str]:
    """Lists the causes first, as Python does, and leaves out skillc's own frames."""
    lines = []
    for link in (*reversed(exception.get("causes", ())), exception):
        for frame in link["frames"]:
            if not Path(frame["file"]).is_relative_to(_SKILLC_FOLDER):
                source = linecache.getline(frame["file"], frame["line"] or 0).strip()
                lines.append(
                    f"  {shown_path(frame['file'])}:{frame['line']} in {frame['function']}"
                )
                lines += [f"    {source}"] if source else []
        lines += f"{link['type']}: {link['message']}".removesuffix(": ").split("\n")
    return lines


def shown_path(file: str) -> Path:
    path = Path(file)
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
