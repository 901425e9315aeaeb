"""What a check says of one place in a document, before the place is traced to its file."""

from typing import NamedTuple


class Finding(NamedTuple):
    pointer: str
    """Into the bundled or the published document."""
    message: str
    hint: str = ""
    """A lint rule's own hint stands in where this is empty."""
