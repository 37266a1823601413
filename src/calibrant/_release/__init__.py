"""Deciding on a release from stored results: `gate` and `compare`."""
