"""Checking a hosted judge's settings before any call."""

from calibrant._errors import CalibrantError
from calibrant._judge.hosted.prompts import Prompts
from calibrant._judge.settings import Judge
from calibrant._notices import warn

_RESERVED_PARAMS = {
    "model",
    "messages",
    "stream",
    "response_format",
    "tools",
    "tool_choice",
    "n",
    "logprobs",
    "num_retries",
    "max_retries",
    "retry_policy",
    "fallbacks",
    "drop_params",
    "caching",
    "mock_response",
}


def check_settings(judge: Judge, prompts: Prompts) -> None:
    if reserved := sorted(_RESERVED_PARAMS & judge.params.keys()):
        raise CalibrantError(
            f"Calibrant controls the parameter `{reserved[0]}` itself. Remove it; --method and --samples "
            "choose how scores are read."
        )
    for name in ("max_tokens", "max_completion_tokens", "top_logprobs", "timeout"):
        value = judge.params.get(name, 1)
        if isinstance(value, bool) or not isinstance(value, int | float) or value <= 0:
            raise CalibrantError(f"The parameter `{name}` must be a number above 0, not `{value}`.")
    if judge.calls == "per-item" and not prompts.combines:
        raise CalibrantError(
            "A rubric's own `prompt` asks about one criterion, so it cannot use --calls per-item."
        )
    if judge.samples and judge.params.get("temperature") == 0:
        warn("At temperature 0 the samples will be nearly the same. Raise it, or use --method direct.")
