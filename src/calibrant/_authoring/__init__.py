"""Writing a rubric: `init`, `list`, `check`, `draft` and `improve`."""
