"""Everything that a handler can do outside its own code: queries, upstream calls and mocks."""
