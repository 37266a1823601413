"""BRIDGE: import these from `_results.shortcomings`."""

from calibrant._results.shortcomings import headline, shortcomings

__all__ = ["headline", "shortcomings"]
