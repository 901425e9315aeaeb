"""From a contract to generated files: pure but for `writer` and `cache`."""
