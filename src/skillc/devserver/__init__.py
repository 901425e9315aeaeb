"""Runs the working tree's skills in one process, for `serve`, `mcp`, `fuzz` and tests."""
