"""Hugging Face models run on this machine or on workers, read for the probability of a first word.

`reader` and `forward` put each prompt through transformers. `tree_reader` and `tree_forward` read prompts
that start alike as one tree, and keep hidden states. The readers import no torch: only a cache miss does.
"""
