"""Shadow runs: repeats live calls on a candidate version, and compares the two."""
