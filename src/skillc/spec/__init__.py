"""From a skill's files to its published contract."""
