"""Released versions: their bundles, approvals and status, and switching between them."""
