"""Labelling in rounds: drawing them from a scored pool, and weighting the labels back to it."""
