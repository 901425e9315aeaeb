"""Shows a developer each call as it is logged, and so with its values masked."""

import sys
from collections.abc import Mapping
from typing import Any

from skillc.audit.masking import mask_exception
from skillc.audit.records import CallRecord, Log
from skillc.diagnostics import printable
from skillc.jsonvalue import Json

_FRAMES_SHOWN = 6


class ConsoleLog:
    def __init__(self, log: Log) -> None:
        self._log = log

    async def write(self, record: CallRecord) -> None:
        await self._log.write(record)
        if record.status is not None:
            print(*map(printable, describe(record)), sep="\n", file=sys.stderr, flush=True)


def report_stray_error(loop: object, context: Mapping[str, Any]) -> None:
    """For the event loop, whose own report would quote the exception."""
    error = context.get("exception")
    lines = ["a task failed outside any call", *_exception_lines(error and mask_exception(error))]
    print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)


def describe(record: CallRecord) -> list[str]:
    error = record.error or {}
    name = ".".join(filter(None, (record.skill_id, record.operation)))
    words = (record.status, error.get("code"), name, f"{record.duration_ms:.0f} ms", record.call_id)
    lines = [" ".join(map(str, filter(None, words)))]
    lines += (f"  {each['location']}: {each['message']}" for each in error.get("errors", ()))
    return lines + _exception_lines(error.get("exception"))


def _exception_lines(exception: Json) -> list[str]:
    if not exception:
        return []
    frames = ("    {file}:{line} in {function}".format_map(each) for each in exception["frames"])
    return [f"  {exception['type']}: {exception['message']}", *list(frames)[-_FRAMES_SHOWN:]]
