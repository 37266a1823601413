"""Writing a rubric: `init`, `list`, `check`, `draft`, `improve` and `explain`."""
