"""Deciding on a release from stored results: `gate`, `compare` and `trend`."""
