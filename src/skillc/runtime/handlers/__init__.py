"""What a handler is given and what it returns: its request, `ctx` and its reply."""
