"""The commands' arguments and output. Each imports what it needs late, so `--help` is fast."""
