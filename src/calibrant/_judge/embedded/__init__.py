"""The back end for a chat model on this machine."""
