"""The steps of every call: authorise, limit, validate, run, validate and log."""
