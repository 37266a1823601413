"""Measuring a judge's biases."""
