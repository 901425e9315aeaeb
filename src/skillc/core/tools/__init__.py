"""Operations as tools: the definitions that MCP and every export share."""
