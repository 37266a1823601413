"""Score LLM output against a rubric with an LLM judge that is checked against people.

The names in `__all__`, which `__init__.pyi` lists, and the functions of `calibrant.metrics` are public.
"""

import lazy_loader

# Each name is imported on first use, so that `import calibrant` costs little.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
