"""Is this exact judge accepted? The record, its minimums and its alignment."""
