"""`skillc console`: a web app over the registry. Only that command imports this package."""
