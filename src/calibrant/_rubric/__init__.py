"""The rubric: its schema, its YAML form and the verdict arithmetic."""
