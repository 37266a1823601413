"""Score LLM output against a rubric with an LLM judge that is checked against people."""
