"""The kinds of effect, one folder for each: what a handler can do through its `ctx`."""
