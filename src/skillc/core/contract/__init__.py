"""The frozen, typed description of a skill, read from its published openapi.json."""
