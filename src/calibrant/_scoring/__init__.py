"""Items times criteria, turned into results."""
