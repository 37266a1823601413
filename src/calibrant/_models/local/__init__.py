"""Hugging Face models run on this machine or on workers, read for the probability of a first word.

Only `forward`, `networks` and `t5_int8` import torch, and only a cache miss imports them.
"""
