"""Files in, items and labels out."""
