"""Switches an SQLite file to its write-ahead log, in which readers do not block the writer."""

import sqlite3
import time


def use_write_ahead_log(database: sqlite3.Connection, seconds: float) -> None:
    """The switch does not wait for locks, and another process may be making it right now."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            database.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
