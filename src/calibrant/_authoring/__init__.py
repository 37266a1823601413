"""Writing a rubric: `init`, `draft`, `check` and the built-in library."""
