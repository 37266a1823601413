"""The mark of a test that runs a model on this machine."""

from importlib.util import find_spec

import pytest

needs_extra = pytest.mark.skipif(
    not (find_spec("torch") and find_spec("transformers")), reason="needs the `local` extra"
)
