"""Importing litellm so that it stays quiet and fetches nothing."""

import logging
import os
from functools import cache
from typing import Any

from calibrant._models.collector import long_lived


@cache
def load_litellm() -> Any:
    # Without this litellm downloads its price list as it is imported; it reads its bundled copy instead.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    with long_lived():
        import litellm

    litellm.suppress_debug_info = True
    if "LITELLM_LOG" not in os.environ:
        # Its log lines repeat errors that are reported anyway, and can hold a key.
        logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
    return litellm
