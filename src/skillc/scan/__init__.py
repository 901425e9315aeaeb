"""Looks for unsafe code and secrets in handler packages and specs."""

from skillc.scan.run import Report, scan

__all__ = ["Report", "scan"]
