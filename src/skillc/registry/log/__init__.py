"""The log of calls: writing it, reading it, counting it, and its links to people."""

from skillc.registry.log.writer import DatabaseLog as DatabaseLog
from skillc.registry.log.writer import open_log

# Only this name is public API. DatabaseLog is exported for skillc's own modules.
__all__ = ["open_log"]
