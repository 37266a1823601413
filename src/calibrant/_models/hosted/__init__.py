"""Calls through litellm, with their faults, retries, limits and prices."""
