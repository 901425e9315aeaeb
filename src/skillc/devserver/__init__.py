"""The working tree in one process, for development: `serve`, `mcp` and `fuzz`."""
