"""skillc: a skill accepts, returns and touches exactly what its spec says.

The names that programs may rely on are listed in docs/python-api.md. Everything else is internal.
"""

__version__ = "0.3.0"
