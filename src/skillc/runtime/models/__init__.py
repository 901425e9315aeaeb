"""The base classes of generated models, and their conversion from and to JSON."""
