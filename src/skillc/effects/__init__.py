"""A handler's one door to the world: queries, upstream calls and their mocks."""
