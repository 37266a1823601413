"""Judging two outputs against each other."""
