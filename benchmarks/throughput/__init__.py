"""Calibrant beside its peers, against one loopback judge. See docs/performance.md."""
