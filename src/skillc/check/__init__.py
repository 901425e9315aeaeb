"""The gate: every check of a project in one run, with one verdict."""
