"""Statistics, the acceptance gate, alignment and estimates. Nothing here calls a model."""
