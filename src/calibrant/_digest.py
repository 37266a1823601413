"""Stable hashes of plain data."""

import hashlib
import json


def digest(data: object, length: int = 16) -> str:
    """Hex digits of the SHA-256 of `data` as canonical JSON: key order does not matter, list order does."""
    canonical = json.dumps(data, sort_keys=True, separators=(",", ":"), default=str)
    return hashlib.sha256(canonical.encode()).hexdigest()[:length]
