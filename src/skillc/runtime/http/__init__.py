"""Serves skills over HTTP, for routers, `serve` and the gateway alike."""
