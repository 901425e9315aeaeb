"""Reads a submitted form, and makes sure that a repeated submission runs only once."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Hashable

from starlette.datastructures import ImmutableMultiDict, UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import Message

from skillc.console.sessions import Recent
from skillc.core.errors import SkillcError
from skillc.core.wire.messages import OCTET_STREAM, File

MAX_FORM_BYTES = 1024 * 1024

_MAX_FILES = 100_000
_MAX_SUBMISSIONS = 10_000

Fields = ImmutableMultiDict[str, str | File]


async def read_fields(request: Request, limit: int) -> tuple[Fields, bool]:
    """Returns the fields in the first `limit` bytes, and whether the form is longer than that.

    A form that is too long is still read, so that its text can be shown to the person again.
    """
    room = limit

    async def receive() -> Message:
        nonlocal room
        message = dict(await request.receive())
        if (room := room - len(message.get("body", b""))) < 0:
            message |= {"body": message["body"][:room], "more_body": False}
        return message

    fields: list[tuple[str, str | File]] = []
    try:
        limited = Request(request.scope, receive)
        async with limited.form(max_files=_MAX_FILES, max_part_size=limit) as form:
            for name, value in form.multi_items():
                if not isinstance(value, UploadFile):
                    fields.append((name, value))
                elif value.filename:  # A file input that was left empty has no file name.
                    media_type = value.content_type or OCTET_STREAM
                    fields.append((name, File(await value.read(), value.filename, media_type)))
    except HTTPException as error:
        raise SkillcError(f"The form cannot be read: {error.detail}") from None
    return Fields(fields), room < 0


def text_fields(fields: Fields) -> Fields:
    """Leaves out the files, which a page cannot put back into a form."""
    return Fields([item for item in fields.multi_items() if isinstance(item[1], str)])


def fingerprint(fields: Fields) -> bytes:
    digest = hashlib.sha256()
    for name, value in fields.multi_items():
        if isinstance(value, File):
            digest.update(ascii((name, value.filename, len(value.content))).encode())
            digest.update(value.content)
        else:
            digest.update(ascii((name, value)).encode())
    return digest.digest()


class Submissions:
    """Gives a repeated submission the response of the first, as after a double click.

    A form that has done something responds with a redirect, and only those are remembered. Any
    other response, such as a download, is shared only while it is being made.
    """

    def __init__(self) -> None:
        self._tasks = Recent[asyncio.Future[Response]](_MAX_SUBMISSIONS)

    async def run_once(self, key: Hashable, submit: Callable[[], Awaitable[Response]]) -> Response:
        def forget_unless_done(task: asyncio.Future[Response]) -> None:
            has_failed = task.cancelled() or task.exception()
            if has_failed or not isinstance(task.result(), RedirectResponse):
                self._tasks.pop(key)

        if (task := self._tasks.get(key)) is None:
            task = asyncio.ensure_future(submit())
            self._tasks.put(key, task)
            task.add_done_callback(forget_unless_done)
        return await asyncio.shield(task)
