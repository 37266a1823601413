"""Importing litellm so that it stays quiet, fetches nothing and does no work that nobody reads."""

import logging
import os
from datetime import datetime
from functools import cache
from typing import Any
from uuid import uuid4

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


def call_log(model: str, *, decides: bool) -> Any:
    """litellm's `Logging` for one call, set to make no report for callbacks.

    The report takes a sixth of a chat call's processor time. With the pricing, which is one product for a
    decision model and is done in `prices`, it takes half of a call to one.
    """
    kind, route = (_unpriced_log(), "adecisions") if decides else (load_litellm().Logging, "acompletion")
    log = kind(model, [], False, route, datetime.now(), litellm_call_id=str(uuid4()), function_id="")
    log.defer_async_logging = True
    return log


@cache
def _unpriced_log() -> Any:
    class Unpriced(load_litellm().Logging):  # type: ignore[misc]
        def response_cost_calculator(self, *_: Any, **__: Any) -> None:
            return None

    return Unpriced
