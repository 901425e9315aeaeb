"""Finds a value that fits a combination of schemas, or proves that there is none.

`jsonschema_rs.canonicalize` is not used, for two reasons. It reads patterns and `email` differently
from the validator, so it misses some breaking changes. And it does not handle recursive schemas.
"""
