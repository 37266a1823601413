"""Arrays in, figures out. Nothing here knows of rubrics, files or judges."""
