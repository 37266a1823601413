"""Importing litellm so that it stays quiet and fetches nothing."""

import logging
import os
from contextlib import suppress
from functools import cache
from typing import Any

from calibrant._runtime.collector import long_lived
from calibrant._runtime.loop import OUR_WORK


@cache
def load_litellm() -> Any:
    # Without this litellm downloads its price list, Anthropic's beta headers and some models' tokenizers.
    # It looks at the variable before each download, so this also holds where it was imported already.
    os.environ.setdefault("LITELLM_OFFLINE_MODE", "True")
    # In its default mode it also loads any .env file that it finds, which could change the endpoint after
    # the cache key and the signature were made from the environment.
    mode_was_set = "LITELLM_MODE" in os.environ
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    try:
        with long_lived():
            import litellm
    finally:
        if not mode_was_set:
            del os.environ["LITELLM_MODE"]

    litellm.suppress_debug_info = True
    if "LITELLM_LOG" not in os.environ:
        # Its lines on our calls repeat errors that we report, and can hold a key. A host's own lines stay.
        logging.getLogger("LiteLLM").addFilter(lambda record: not OUR_WORK.get())
    return litellm


def provider_of(model: str) -> str:
    """A name's prefix, or where litellm sends a name that has none."""
    if "/" not in model:
        with suppress(load_litellm().BadRequestError):
            return str(load_litellm().get_llm_provider(model)[1])
    return model.partition("/")[0]
