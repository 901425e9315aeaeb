"""What the log keeps of a call, and how personal data is masked in it."""
