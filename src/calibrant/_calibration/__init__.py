"""Holding a judge to people's labels: `calibrate` and `estimate`."""
