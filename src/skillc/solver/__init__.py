"""Finds a value that fits a combination of schemas, or proves that there is none.

`jsonschema_rs.canonicalize` cannot do this job: it reads patterns and `email` unlike the validator,
and so calls some narrowings safe, and it decides nothing about recursive schemas.
"""
