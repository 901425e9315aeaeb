"""The production server: authentication, version switching and the sandbox."""
