"""Loads, checks, generates and reviews calls of upstreams."""
