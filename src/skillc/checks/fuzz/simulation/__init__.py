"""Finds logic bugs by simulating several users, failures, retries and races."""
