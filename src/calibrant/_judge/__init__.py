"""Asking a judge: prompts, back ends and the reply parser."""
