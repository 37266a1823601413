"""The probabilities for G-Eval's weighted score (Liu et al., 2023), read at the place of the score."""

import math
import re
from collections.abc import Sequence

from calibrant._judge.backend import Question
from calibrant._judge.replies.parser import NOT_APPLICABLE
from calibrant._models.hosted.replies import Reply, Token
from calibrant._scale import Level

# A candidate that could begin two levels is ignored below this probability, and spoils the weighting above.
LIKELY = 0.01
_CONTEXT = 12


def level_chances(
    reply: Reply, position: int, written: float, question: Question
) -> dict[Level, float] | None:
    """Each level's probability, summed over spellings. None where the logprobs cannot give them."""
    scale = question.scale
    lowest, _ = scale.bounds
    # A minus sign is a token before the digit's, so no one place holds the chances of -1 and of 1.
    if not reply.tokens or not reply.text or written not in scale.scores or lowest < 0:
        return None
    place = _place(reply.text, position, reply.tokens)
    if place is None:
        return None
    lead, (emitted, candidates) = place
    scores: dict[str, float | None] = {str(level).casefold(): scale.score(level) for level in scale.levels}
    if question.optional:
        scores[NOT_APPLICABLE] = None
    options = list(scores)
    # A level spelt otherwise, as `true` for yes, leaves the candidates that are levels as mere stragglers.
    emitted_scores = [scores[option] for option in _completions(emitted.removeprefix(lead), options)]
    if written not in emitted_scores:
        return None
    chances = dict.fromkeys(scale.scores, 0.0)
    for candidate, logprob in candidates:
        chance = math.exp(min(0.0, logprob))
        could_be = _completions(candidate.removeprefix(lead), options)
        if len(could_be) > 1 and chance >= LIKELY:
            return None
        if len(could_be) != 1:
            continue
        score = scores[could_be[0]]
        if score is not None:
            chances[score] += chance
    if not chances[written]:
        return None
    return dict(zip(scale.levels, chances.values(), strict=True))


def _completions(candidate: str, options: list[str]) -> list[str]:
    """The options that a token could be the start of."""
    word, *ending = re.split(r'["}\n,\]*]', candidate.lstrip(' \t\n:"*▁Ġ').casefold(), maxsplit=1)
    if not word:
        return []
    if ending:
        return [option for option in options if option == word.strip()]
    return [option for option in options if option.startswith(word) or option == word.rstrip(" .")]


def _place(text: str, position: int, tokens: Sequence[Token]) -> tuple[str, Token] | None:
    """The token that holds `text[position]`, after its own text before the score."""
    joined = "".join(token for token, _ in tokens)
    if not joined.startswith(text[: position + 1]):
        # The tokens may also cover hidden reasoning, or spell a character as bytes. So find the words that
        # lead up to the score, counting their occurrences from the end.
        context = re.split(r"[^ -~\n]", text[max(0, position - _CONTEXT) : position])[-1]
        needle = context + text[position]
        later = text.count(needle, position + 1)
        starts = [match.start() for match in re.finditer(re.escape(needle), joined)]
        if len(context) < 3 or len(starts) <= later:
            return None
        position = starts[-1 - later] + len(context)
    for token, candidates in tokens:
        if position < len(token):
            return token[:position], (token, candidates)
        position -= len(token)
    return None
