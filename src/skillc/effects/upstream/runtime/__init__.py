"""Checks, records and performs calls of upstreams."""
