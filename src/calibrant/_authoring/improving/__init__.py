"""`improve`: a better rubric from the labels."""
