"""Faithfulness with a hosted judge: one call lists the claims, and further calls check them."""

from collections.abc import Mapping, Sequence
from itertools import chain

from calibrant._data.item import as_text
from calibrant._judge.backend import Claims
from calibrant._judge.hosted.dialogue import Failure, ask
from calibrant._judge.hosted.prompts import TEXT, TEXTS, fenced, object_of, one_of
from calibrant._judge.hosted.replies import (
    ParsedReply,
    Shown,
    UnreadableError,
    entry,
    only_entry,
    reason_of,
    take_apart,
)
from calibrant._judge.templates import render
from calibrant._models.hosted.chat import ChatModel
from calibrant._models.hosted.parameters import Prompt
from calibrant._models.hosted.replies import Reply
from calibrant._results.judgment import Statement
from calibrant._runtime.loop import gather

_CLAIMS_A_CALL = 10
_SUPPORT = object_of(reason=TEXT, supported=one_of(["yes", "no"]))
_WORDS = {"yes": True, "true": True, "no": False, "false": False}


def prompts(output: str, sources: Sequence[str], asked: str | None) -> list[str]:
    if not output.strip():
        return []
    return [_listing(output, asked), _checking({"claim_1": output}, sources)]


def _listing(output: str, asked: str | None) -> str:
    # The sources are kept out of this call, so that they cannot sway which claims are listed.
    item = fenced({"output": output} if asked is None else {"input": asked, "output": output})
    return render("claims.j2", opening=render("item.j2", item=item))


def _checking(claims: Mapping[str, str], sources: Sequence[str]) -> str:
    item = fenced({"context": as_text(tuple(sources)), **claims})
    return render("support.j2", opening=render("item.j2", item=item))


async def check_claims(model: ChatModel, output: str, sources: Sequence[str], asked: str | None) -> Claims:
    if not output.strip():
        return Claims(method="direct")
    prompt = Prompt((_listing(output, asked),), object_of(claims=TEXTS))
    (claims,) = await ask(model, prompt, lambda reply: _read_claims(reply, Shown(f"{asked} {output}")))
    if isinstance(claims, Failure):
        return Claims(error=f"listing the claims: {claims.error}")
    batches = (claims[start : start + _CLAIMS_A_CALL] for start in range(0, len(claims), _CLAIMS_A_CALL))
    checked = await gather(_check(model, batch, sources) for batch in batches)
    findings = tuple(chain.from_iterable(checked))
    for finding in findings:
        if finding.holds is None:
            return Claims(findings, "direct", error=f"checking the claims: {finding.reason}")
    return Claims(findings, "direct")


def _read_claims(reply: Reply, shown: Shown) -> list[str]:
    _, claims = only_entry(take_apart(reply, shown), "claims")
    if not isinstance(claims, list) or not all(isinstance(claim, str) for claim in claims):
        raise UnreadableError('"claims" is not a list of sentences')
    return list(dict.fromkeys(claim.strip() for claim in claims if claim.strip()))


async def _check(model: ChatModel, claims: list[str], sources: Sequence[str]) -> list[Statement]:
    named = {f"claim_{number}": claim for number, claim in enumerate(claims, 1)}
    text = _checking(named, sources)

    def read(reply: Reply) -> list[Statement]:
        answer = take_apart(reply, Shown(text))
        return [_finding(answer, name, claim) for name, claim in named.items()]

    schema = object_of(**dict.fromkeys(named, _SUPPORT))
    (findings,) = await ask(model, Prompt((text,), schema), read)
    if isinstance(findings, Failure):
        return [Statement(claim, None, findings.error) for claim in claims]
    return findings


def _finding(answer: ParsedReply, name: str, claim: str) -> Statement:
    _, data = only_entry(answer, name)
    if isinstance(data, Mapping):
        word = str(entry(data, "supported")).casefold()
        if word in _WORDS:
            return Statement(claim, _WORDS[word], reason_of(data))
    raise UnreadableError(f'{name} has no "supported" of yes or no')
