"""The back end for a model on this machine."""
