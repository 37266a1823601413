"""Chat models on this machine or on workers, read for the probability of the next word.

`source` and `reader` import no torch, so a run that the cache answers does not wait for it.
"""
