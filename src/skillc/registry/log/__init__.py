"""The log of calls: writing it, reading it, counting it, and its links to people."""

from skillc.registry.log.writer import DatabaseLog, open_log

__all__ = ["DatabaseLog", "open_log"]
