"""Figures and decisions in words, for the terminal."""
