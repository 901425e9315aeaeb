"""What skillc stores, and so can never change: the code_hash recipe and the registry's SQL."""
