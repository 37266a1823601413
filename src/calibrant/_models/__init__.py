"""Reaching models: the litellm transport, retries, the cache and local models."""
