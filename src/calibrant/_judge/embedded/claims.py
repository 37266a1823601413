"""The embedded judge's faithfulness check: each sentence of an output against windows of its sources."""

import asyncio
from collections.abc import Sequence
from itertools import product

from calibrant._judge.backend import Claims
from calibrant._judge.embedded.sentences import Finder, sentences, windows
from calibrant._judge.templates import render
from calibrant._models.local.ask import Ask
from calibrant._models.local.reader import Reader
from calibrant._results.judgment import Statement

TEMPLATE = "local_claim.j2"

# About 750 tokens of English: a few passages at once, and well inside T5's limit for denser text.
WINDOW_CHARACTERS = 3_000
# Most claims are settled by the few sentences that they were taken from, at a fraction of the cost.
CLOSEST_CHARACTERS = 600
SETTLED = 0.7
# An output as short as "In 1998." says nothing without its question.
_BARE_ANSWER_WORDS = 5


async def check_claims(reader: Reader, output: str, sources: Sequence[str], asked: str | None) -> Claims:
    """A claim's probability is its highest in any window, as in SCALE (Lattimer et al., 2023).

    Unlike there, the closest sentences are read first, and the rest only for a claim still in doubt.
    """
    claims = sentences(output)
    shown = windows(sources, WINDOW_CHARACTERS)
    if not shown:
        return unsourced(claims)
    question = needed_question(claims, asked)
    support = dict.fromkeys(claims, 0.0)

    async def consult(pairs: Sequence[tuple[str, str]]) -> list[str]:
        """Read each claim against its source, raising its support. Gives the errors."""
        readings = await reader.read([_ask(source, claim, question) for source, claim in pairs])
        errors = []
        for (_, claim), reading in zip(pairs, readings, strict=True):
            if reading.error:
                errors.append(reading.error)
            else:
                support[claim] = max(support[claim], reading.probabilities[1])
        return errors

    if sum(map(len, shown)) > CLOSEST_CHARACTERS:
        finder = Finder(sources, CLOSEST_CHARACTERS)
        closest_pairs = []
        for claim in support:
            if closest := finder.closest(claim):
                closest_pairs.append((closest, claim))
        # An error here only leaves the claim in doubt; the windows have the last word.
        await consult(closest_pairs)
    doubtful = [claim for claim, probability in support.items() if probability < SETTLED]
    jobs = []
    for window in shown:
        jobs.append(consult([(window, claim) for claim in doubtful]))
    for errors in await asyncio.gather(*jobs):
        if errors:
            return Claims(error=errors[0])
    findings = [Statement(claim, support[claim] > 0.5, probability=support[claim]) for claim in claims]
    return Claims(tuple(findings), "logprobs")


def unsourced(claims: Sequence[str]) -> Claims:
    findings = [Statement(claim, False, "There is no source.", probability=0.0) for claim in claims]
    return Claims(tuple(findings), "logprobs")


def first_prompts(output: str, sources: Sequence[str], asked: str | None) -> list[str]:
    """What `check_claims` reads whatever the answers are."""
    claims, shown = sentences(output), windows(sources, WINDOW_CHARACTERS)
    if sum(map(len, shown)) > CLOSEST_CHARACTERS:
        finder = Finder(sources, CLOSEST_CHARACTERS)
        pairs = [(finder.closest(claim) or shown[0], claim) for claim in claims]
    else:
        pairs = list(product(shown, claims))
    question = needed_question(claims, asked)
    return [_ask(source, claim, question).prompt for source, claim in pairs]


def needed_question(claims: Sequence[str], asked: str | None) -> str | None:
    is_bare_answer = len(claims) == 1 and len(claims[0].split()) <= _BARE_ANSWER_WORDS
    return asked if is_bare_answer else None


def _ask(source: str, claim: str, asked: str | None) -> Ask:
    prompt = render(TEMPLATE, source=source, claim=claim, asked=asked)
    return Ask(prompt, ("no", "yes"), {"context": source, "claim": claim, "input": asked or ""})
