"""Looks for unsafe code and secrets in handler packages and specs."""

from skillc.verify.scan.run import Report, scan

__all__ = ["Report", "scan"]
