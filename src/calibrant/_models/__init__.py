"""Reaching models: through litellm, or on this machine."""
