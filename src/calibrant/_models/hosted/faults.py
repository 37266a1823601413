"""What went wrong with a call, sorted by what should be done about it."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any, Literal

from calibrant._errors import excerpt, listed
from calibrant._models.hosted.secrets import redact, unsendable_keys

FaultKind = Literal[
    "rate_limit",  # retried, and the whole run slows
    "timeout",  # retried
    "transient",  # retried
    "unreachable",  # retried briefly, then the run stops
    "credentials",  # the run stops
    "unknown_model",  # the run stops
    "quota",  # the run stops
    "refusal",  # of parameters, which may be dropped
    "malformed",  # the model broke the schema, and is asked again
    "overflow",  # this row's error, unless fewer output tokens would fit
    "filtered",  # this row's error
    "budget",  # this row's error
    "rejected",  # this row's error, unless every row has it
]


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    message: str
    retry_after: float | None = None
    refused: tuple[str, ...] = ()
    by_litellm: bool = False  # refused before anything was sent
    limit: int | None = None  # on output tokens, as it was sent

    @property
    def passing(self) -> bool:
        """Whether another try may do better."""
        return self.kind in ("rate_limit", "timeout", "transient", "unreachable", "malformed")


OVER_BUDGET = Fault("budget", "the cost limit was reached")
FILTERED = "blocked by the provider's content filter"
REFUSED = "the judge refused"


def row_error(fault: Fault, role: str = "judge") -> str:
    """The error to show for a row whose call has failed for good."""
    lead = {
        "overflow": f"too long for the {role}",
        "filtered": FILTERED,
        "rejected": "the provider rejected the request",
        "budget": "not judged",
    }
    return f"{lead.get(fault.kind, 'no reply after repeated attempts')}: {fault.message}"


_words = partial(re.compile, flags=re.IGNORECASE)

_QUOTA = _words(
    r"insufficient.(quota|credit|balance|funds)|exceeded your current quota|credit balance|out of credits"
    r"|billing.(hard.limit|not.active)|budget has been exceeded|usage limits|spend(ing)? limit|per.day"
    r"|exceeded.?budget|budget.?exceeded|over budget"
)
# Gemini words its per-minute limit like OpenAI's exhausted quota.
_SHORT_QUOTA = _words(r"per.?minute|(retry|again) in \d|retrydelay")
# It words a daily one so too, and may even name a wait of seconds. Only the quota's id tells them apart.
_DAILY_QUOTA = re.compile(r"quota_?[iI]d\W+(\w*PerDay[\w-]*)")
_RETRY_DELAY = _words(r"retry_?delay\W+(\d+(?:\.\d+)?)s")
_OVERFLOW = _words(
    r"ContextWindowExceeded|context.(length|window|size)|(prompt|input) is too long|request too large"
    r"|exceed context limit|max_(\w+_)?tokens\b.{0,60}(too large|less than|<=|\d > \d|greater than max)"
    r"|valid range of max_tokens"
)
_MALFORMED = _words(r"json_validate_failed|tool_use_failed|output_parse_failed")
_BAD_HEADER = _words(r"(control character|carriage return).{0,30}header|(illegal|invalid) header value")
_FILTERED = _words(
    r"ContentPolicyViolation|content.(filter|policy|management)|invalid_prompt|moderation|was flagged"
)
_CREDENTIALS = _words(
    r"AuthenticationError|(missing|invalid|incorrect|no) (\w+ ){0,2}(api.?key|credentials)"
    r"|api.?key (not valid|client option)|locate credentials|credentials were not found"
    r"|api_key_invalid|expired.?(api.?)?(key|token)|\b(key|token)\b.{0,40}\b(expired|revoked|leaked)"
)
_UNKNOWN_MODEL = _words(
    r"LLM Provider NOT provided|model_not_found|DeploymentNotFound|(invalid|unknown|not a valid) model"
    r"|model\b.{0,80}(not found|does not exist|decommissioned)|Unknown Decisions provider"
)
_NO_ENDPOINT = _words(r"api.?base (is |was )?(required|not set|missing)|no api.?base|azure_endpoint")
_REFUSING = _words(
    r"unsupported|support|invalid|unknown|unrecognized|unexpected|not (allowed|permitted|enabled|available)"
    r"|unavailable|deprecated|must be|only|at most|cannot|less than"
)
_SPELLINGS = {
    "logprobs": r"(?<!top_)log.?probs",
    "response_format": r"response_format|json.schema|output_format|output_config|structured.outputs?"
    r"|response_?schema|json mode|tool_choice|\btools\b|tool use|tool calling",
    "n": r"""['"`]n['"`]|\bn ?(=|>|must|is|should|parameter)|parameters?:? n\b|candidate_?count"""
    r"|multiple candidates|one completion choice",
    "max_tokens": r"max_completion_tokens['\"`]? instead",
}
_MOST_CAUSES = 12
_SEND_FAILURES = {"UnicodeEncodeError", "LocalProtocolError"}
_CONNECT_FAILURES = {"ConnectError", "ConnectTimeout", "ClientConnectorError", "ConnectionTimeoutError"}


def classify(error: Exception, arguments: Mapping[str, Any], asked: tuple[str, ...]) -> Fault:
    """Sort one of litellm's exceptions. `asked` names the parameters that could be the cause.

    litellm's own class and status are not enough: it calls a refused connection a 500, and maps the same
    status differently for each provider. So this reads the chain of causes, down to the HTTP response.
    """
    chain: list[Any] = [error]
    while len(chain) < _MOST_CAUSES and (cause := chain[-1].__cause__ or chain[-1].__context__):
        chain.append(cause)
    names = {type(cause).__name__ for cause in chain}
    responses = [cause.response for cause in chain if type(cause).__name__ == "HTTPStatusError"]
    response = responses[-1] if responses else None
    status = response.status_code if response is not None else getattr(error, "status_code", 400)
    error_text = redact(str(error).partition("Traceback (most recent")[0], arguments)
    message = _message(error_text)
    codes = [str(getattr(cause, "code", "")) for cause in chain]
    text = " ".join([error_text[:2000], type(error).__name__, *codes])

    if names & _CONNECT_FAILURES or _NO_ENDPOINT.search(text):
        return Fault("unreachable", _message(redact(str(chain[-1]), arguments)) or message)
    unsent = response is None and (names & _SEND_FAILURES or _BAD_HEADER.search(text))
    if unsent and (keys := unsendable_keys(arguments)):
        # The error's own text is left out, since it may spell the key in a way that `redact` misses.
        return Fault("credentials", f"{listed(keys)} has a line break or another stray character")
    # This error quotes the model's words, which must not be read as the provider's.
    if status < 500 and _MALFORMED.search(f"{error_text} {codes}"):
        return Fault("malformed", message)
    if daily := _DAILY_QUOTA.search(error_text):
        return Fault("quota", f"the daily quota {daily[1]} is used up")
    if status == 402 or (_QUOTA.search(text) and not _SHORT_QUOTA.search(error_text)):
        return Fault("quota", message)
    if status == 413 or _OVERFLOW.search(text):
        return Fault("overflow", message)
    wait = None if response is None else _retry_after(response.headers)
    if wait is None and (delay := _RETRY_DELAY.search(error_text)):
        wait = float(delay[1])
    if status == 429:
        return Fault("rate_limit", message, wait)
    if status == 408:
        return Fault("timeout", "the call timed out", wait)
    if _FILTERED.search(text):
        return Fault("filtered", message)
    if refused := _refused(status, error_text, asked):
        return Fault("refusal", message, refused=refused, by_litellm="UnsupportedParamsError" in names)
    if status in (401, 403) or _CREDENTIALS.search(text):
        return Fault("credentials", message)
    if status == 404 or (status < 500 and _UNKNOWN_MODEL.search(text)):
        return Fault("unknown_model", message)
    if status >= 500 or status in (200, 409):
        return Fault("transient", message if response is None else f"HTTP {status}: {message}", wait)
    return Fault("rejected", message)


def _message(error_text: str) -> str:
    """The provider's own sentence, without litellm's prefixes and its advice about its own settings."""
    if inner := re.search(r"""["']message["']: ?(["'])((?:\\.|(?!\1).)+)\1""", error_text):
        text = inner[2]
    else:
        text = re.sub(r"^((litellm\.)?\w*(Error|Exception|Timeout)\b[ :-]*)+(code: \d+ - )?", "", error_text)
    before_advice = re.split(r"To drop |Handle with `|Pass model as", text)[0]
    return excerpt(before_advice, 300).rstrip(". ")


def _refused(status: int, error_text: str, asked: tuple[str, ...]) -> tuple[str, ...]:
    """The parameters that the error refuses, if it is a refusal."""
    if status == 401 or status > 501:
        return ()
    # Some local servers refuse a parameter with a 500, but an outage may name one too.
    if status >= 500 and "support" not in error_text.lower():
        return ()
    sentence = error_text.partition("To drop ")[0][:600]
    if not _REFUSING.search(sentence):
        return ()
    spellings = {name: _SPELLINGS.get(name, rf"\b{re.escape(name)}\b") for name in asked}
    return tuple(name for name in asked if re.search(spellings[name], sentence, re.IGNORECASE))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds to wait, from a number of seconds, an HTTP date, or OpenAI's and Azure's milliseconds."""
    waits = []
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        value = headers.get(name, "").strip()
        if re.fullmatch(r"\d+(\.\d+)?", value):
            waits.append(float(value) * unit)
        with suppress(ValueError):
            waits.append(parsedate_to_datetime(value).timestamp() - time.time())
    return max(0.0, *waits) if waits else None
