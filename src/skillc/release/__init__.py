"""What needs both a project and the registry: releasing, and the review before approval."""
