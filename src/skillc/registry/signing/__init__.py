"""SSH signatures, and the file that says whose keys count."""
