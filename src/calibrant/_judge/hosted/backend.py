"""The back end for any model that litellm reaches."""

import math
import os.path
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from calibrant._answer import warn
from calibrant._commands import option
from calibrant._data.item import as_text
from calibrant._data.labels.values import Winner
from calibrant._digest import digest
from calibrant._errors import CalibrantError
from calibrant._judge.backend import Backend, Claims, Preference, Question
from calibrant._judge.evidence import checked_quotes
from calibrant._judge.hosted.dialogue import Failure, ask
from calibrant._judge.hosted.prompts import (
    TEXT,
    TEXTS,
    Prompts,
    criterion_text,
    object_of,
    one_of,
    opening,
    score_schema,
)
from calibrant._judge.hosted.replies import (
    CutOffError,
    ParsedReply,
    Shown,
    UnreadableError,
    entry,
    only_entry,
    reason_of,
    take_apart,
)
from calibrant._judge.hosted.scores import Rating, level_chances, read_score, read_scores
from calibrant._judge.sandbox import users_template
from calibrant._judge.settings import Judge, price_of
from calibrant._judge.templates import render
from calibrant._models.hosted.chat import ChatModel, DirectModel, Services
from calibrant._models.hosted.parameters import Connection, Prompt
from calibrant._models.hosted.replies import Reply
from calibrant._models.hosted.secrets import shaping_params
from calibrant._models.usage import Usage
from calibrant._results.judgment import Judgment, Statement
from calibrant._results.signature import JudgeIdentity
from calibrant._rubric.blocks import Price
from calibrant._rubric.schema import Rubric, origin
from calibrant._rubric.views import View
from calibrant._runtime.loop import gather

# Replies without logprobs beyond this share mean that the provider has changed, not that one call fell back.
_MOST_WITHOUT_LOGPROBS = 0.05
_RECENT_REPLIES = 400  # in a lasting session older ones fade, or they would hide such a change for days
_CRITERIA_IN_USUAL_ROOM = 6
_WINNERS: dict[str, Winner] = {"a": "A", "b": "B", "tie": "tie"}

_RESERVED_PARAMS = {
    *("model", "messages", "stream", "response_format", "tools", "tool_choice", "n", "logprobs"),
    *("num_retries", "max_retries", "retry_policy", "fallbacks", "drop_params", "caching", "mock_response"),
}

# Providers cache prefixes from about 1,024 tokens.
_CACHEABLE_CHARACTERS = 4096

_CLAIMS_A_CALL = 10
_SUPPORT = object_of(reason=TEXT, supported=one_of(["yes", "no"]))
_WORDS = {"yes": True, "true": True, "no": False, "false": False}


class ModelBackend(Backend):
    """What is the same whichever of litellm's routes its model is asked by."""

    model: ChatModel

    def usage(self) -> Usage:
        return self.model.usage

    async def price(self) -> Price | None:
        return price_of(self.judge) or (await self.model.pricing()).price()

    async def check_sight(self) -> None:
        await self.model.check_sight()

    async def warm_up(self) -> None:
        await self.model.pricing()

    def finish(self) -> None:
        self.model.finish()


class HostedBackend(ModelBackend):
    writes_text = True

    def __init__(
        self, judge: Judge, rubric: Rubric, services: Services, model: ChatModel | None = None
    ) -> None:
        super().__init__(judge, rubric, services)
        template = users_template(rubric.prompt, origin(rubric).where("prompt")) if rubric.prompt else None
        self._prompts = Prompts(template, rubric.prompt)
        _check_settings(judge, rubric)
        self._samples = judge.samples or 1
        self._logprobs = judge.method in ("auto", "logprobs")
        self._params = {"temperature": 1 if judge.samples else 0, **judge.params}
        # Only scores are sampled. Claims and pairs get one answer, which should be the likeliest.
        self._temperature = self._params["temperature"] if judge.samples else None
        self.model = model or DirectModel(connection_of(judge), services)
        self._had_logprobs = Counter[bool]()
        self._had_placeholders = False

    @classmethod
    def prompts_hash(cls, model: str, rubric: Rubric) -> str:
        return Prompts(source=rubric.prompt).hash

    def identity(self) -> JudgeIdentity:
        dropped = self.model.parameters.dropped_from_replies
        params = {**shaping_params(self._params), "response_format": "json_schema"}
        return JudgeIdentity(
            model=str(self.judge.model),
            templates=self._prompts.hash,
            method=self._method(),
            versions=tuple(sorted(self.model.versions)),
            dated_versions=tuple(sorted(self.model.dated_versions)),
            samples=self._samples,
            calls=str(self.judge.calls),
            params={name: value for name, value in params.items() if name not in dropped},
            dropped=dropped,
            endpoint=digest(self.model.endpoint) if self.model.endpoint else None,
            placeholder_logprobs=self._had_placeholders,
        )

    def _method(self) -> str:
        given, lacking = self._had_logprobs[True], self._had_logprobs[False]
        if len(self.model.settings) > 1:
            return "mixed"
        if not self._logprobs or not given + lacking:
            return str(self.judge.method)
        if not given:
            return "direct"
        tolerated = max(1, _MOST_WITHOUT_LOGPROBS * (given + lacking))
        return "logprobs" if lacking <= tolerated else "mixed"

    def prompts(self, view: View, questions: Sequence[Question]) -> list[str]:
        return [self._prompts.rating(view, batch) for batch in self._batches(questions)]

    def claim_prompts(self, output: str, sources: Sequence[str], asked: str | None = None) -> list[str]:
        return [_listing(output, asked), _checking({"claim_1": output}, sources)] if output.strip() else []

    async def rate(self, view: View, questions: Sequence[Question], repeat: int = 0) -> list[Judgment]:
        batches, texts = self._batches(questions), self.prompts(view, questions)
        prompts = [self._prompt(text, batch, repeat) for batch, text in zip(batches, texts, strict=True)]
        shown = Shown("\n".join(view.values()))
        judgments: dict[str, Judgment] = {}
        for wave in _in_waves(prompts):
            rating = (self._rate(view, batches[index], prompt, shown) for index, prompt in wave.items())
            for rated in await gather(rating):
                judgments |= rated
        return [judgments[question.name] for question in questions]

    async def check_claims(self, output: str, sources: Sequence[str], asked: str | None = None) -> Claims:
        """One call lists the claims, and further calls check them."""
        if not output.strip():
            return Claims(method="direct")
        prompt = Prompt((_listing(output, asked),), object_of(claims=TEXTS))
        (claims,) = await ask(self.model, prompt, lambda reply: _claims(reply, Shown(f"{asked} {output}")))
        if isinstance(claims, Failure):
            return Claims(error=f"listing the claims: {claims.error}")
        batches = (claims[start : start + _CLAIMS_A_CALL] for start in range(0, len(claims), _CLAIMS_A_CALL))
        checked = await gather(_check(self.model, batch, sources) for batch in batches)
        findings = tuple(chain.from_iterable(checked))
        for finding in findings:
            if finding.holds is None:
                return Claims(findings, "direct", error=f"checking the claims: {finding.reason}")
        return Claims(findings, "direct")

    async def prefer(self, view: View, question: Question) -> Preference:
        criterion = criterion_text(replace(question, optional=False, examples=()))
        item = opening(view)
        text = render("pairwise.j2", opening=item, criterion=criterion, best=question.scale.best)

        def read(reply: Reply) -> Preference:
            data, winner = only_entry(take_apart(reply, Shown(item)), "winner")
            word = str(winner).strip().casefold().removeprefix("output_")
            if word not in _WINNERS:
                raise UnreadableError('"winner" is not "A", "B" or "tie"')
            return Preference(_WINNERS[word], reason_of(data))

        schema = object_of(reason=TEXT, winner=one_of(list(_WINNERS.values())))
        (outcome,) = await ask(self.model, Prompt((text,), schema), read)
        return Preference(None, error=outcome.error) if isinstance(outcome, Failure) else outcome

    def _batches(self, questions: Sequence[Question]) -> list[Sequence[Question]]:
        if self.judge.calls == "per-item":
            # By name, since the signature does not see the order of a rubric's criteria and a judge does.
            return [sorted(questions, key=lambda question: question.name)]
        return [[question] for question in questions]

    def _prompt(self, text: str, questions: Sequence[Question], repeat: int) -> Prompt:
        return Prompt(
            turns=(text,),
            schema=score_schema(questions),
            logprobs=self._logprobs,
            room=1 + (len(questions) - 1) // _CRITERIA_IN_USUAL_ROOM,
            repeat=repeat,
            temperature=self._temperature,
        )

    async def _rate(
        self, view: View, questions: Sequence[Question], prompt: Prompt, shown: Shown
    ) -> dict[str, Judgment]:
        """Of several questions, one that some reply leaves unanswered is asked again alone."""
        replies = []
        for outcome in await ask(self.model, prompt, partial(_ratings, questions, shown), self._samples):
            if isinstance(outcome, Failure):
                return {one.name: Judgment.failed(outcome.error, reply=outcome.reply) for one in questions}
            replies.append(outcome)
        judgments, again = {}, []
        for question in questions:
            samples = [ratings[question.name] for ratings in replies if question.name in ratings]
            if len(samples) == len(replies):
                judgments[question.name] = self._judgment(view, question, samples)
            else:
                alone = self._prompt(self._prompts.rating(view, [question]), [question], prompt.repeat)
                again.append(self._rate(view, [question], alone, shown))
        for rated in await gather(again):
            judgments |= rated
        return judgments

    def _judgment(self, view: View, question: Question, samples: Sequence[Rating]) -> Judgment:
        scores = [sample.score for sample in samples if sample.score is not None]
        method = "samples" if self.judge.samples else "direct"
        if self._logprobs:
            self._note_logprobs(samples[0].reply)
        if len(scores) * 2 < len(samples):
            reason = next(sample.reason for sample in samples if sample.score is None)
            return Judgment("not_applicable", reason=reason, method=method)
        scale = question.scale
        score = scale.pool(scores)
        # The reason shown is that of the sample nearest to them all.
        rating = min(samples, key=lambda one: math.inf if one.score is None else abs(one.score - score))
        evidence = checked_quotes(rating.quotes, view) if question.evidence else ()
        written = Judgment.on_scale(scale, score, reason=rating.reason, method=method, evidence=evidence)
        chances = level_chances(rating, question) if self._logprobs else None
        if chances is None:
            return written
        level = written.level if scale.ordered else None
        return Judgment.of_chances(
            scale, chances, level=level, reason=rating.reason, method="logprobs", evidence=evidence
        )

    def _note_logprobs(self, reply: Reply) -> None:
        given = any(candidates for _, candidates in reply.tokens or ())
        self._had_logprobs[given] += 1
        if self.model.services.lasting and self._had_logprobs.total() > _RECENT_REPLIES:
            self._had_logprobs = Counter({had: count // 2 for had, count in self._had_logprobs.items()})
        self._had_placeholders |= reply.placeholders
        if not self._had_logprobs[True] and self.judge.method == "logprobs":
            raise CalibrantError(
                f"{self.judge.model} returned no logprobs. Set {option('method')} to auto, direct or samples."
            )


def connection_of(judge: Judge) -> Connection:
    return Connection(
        model=str(judge.model),
        api_base=judge.api_base,
        api_key=judge.api_key,
        params={"temperature": 0, **judge.params},
        price=price_of(judge),
        needs_logprobs=judge.method == "logprobs",
    )


def _ratings(questions: Sequence[Question], shown: Shown, reply: Reply) -> dict[str, Rating]:
    if len(questions) == 1:
        return {questions[0].name: read_score(reply, questions[0], shown)}
    try:
        return read_scores(reply, questions, shown)
    except CutOffError:
        raise
    except UnreadableError:  # each is asked again alone
        return {}


def _check_settings(judge: Judge, rubric: Rubric) -> None:
    if reserved := sorted(_RESERVED_PARAMS & judge.params.keys()):
        raise CalibrantError(
            f"Calibrant controls the parameter `{reserved[0]}` itself. Remove it; {option('method')} and "
            f"{option('samples')} choose how scores are read."
        )
    for name in ("max_tokens", "max_completion_tokens", "top_logprobs", "timeout"):
        value = judge.params.get(name, 1)
        if isinstance(value, bool) or not isinstance(value, int | float) or value <= 0:
            raise CalibrantError(f"The parameter `{name}` must be a number above 0, not `{value}`.")
    if judge.calls == "per-item" and rubric.prompt:
        raise CalibrantError(
            f"A rubric's own `prompt` asks about one criterion, and {option('calls', 'per-item')} about all."
        )
    if judge.samples and judge.params.get("temperature") == 0:
        message = "At temperature 0 the samples will be nearly the same. Raise it, or take no samples."
        warn("samples_alike", message, judge.model)


def _in_waves(prompts: Sequence[Prompt]) -> list[dict[int, Prompt]]:
    """The prompts by index, with their shared prefixes marked, in waves that go one after another.

    A provider caches a prefix once a call has been through, so calls made at once would each pay. Claude and
    OpenAI put the schema before the prompt, so only calls with one schema share a prefix there, and Claude
    charges more for a marked one.
    """
    if not _cacheable_prefix(prompts):
        return [dict(enumerate(prompts))]
    by_schema: dict[str, dict[int, Prompt]] = {}
    for index, prompt in enumerate(prompts):
        by_schema.setdefault(digest(prompt.schema), {})[index] = prompt
    first: dict[int, Prompt] = {}
    later: dict[int, Prompt] = {}
    for alike in by_schema.values():
        shared = _cacheable_prefix(list(alike.values()))
        for index, prompt in alike.items():
            leads = index == 0 or (shared and index == min(alike))
            wave = first if leads else later
            wave[index] = replace(prompt, shared=shared)
    return [first, later]


def _cacheable_prefix(prompts: Sequence[Prompt]) -> int:
    """How many characters they start with in common, or 0 where a provider would not cache so few."""
    texts = [prompt.turns[0] for prompt in prompts]
    if len(texts) < 2 or len(texts[0]) < _CACHEABLE_CHARACTERS:
        return 0
    length = len(os.path.commonprefix(texts))  # noqa: RUF071 (not paths)
    return length if length >= _CACHEABLE_CHARACTERS else 0


def _listing(output: str, asked: str | None) -> str:
    # The sources are kept out of this call, so that they cannot sway which claims are listed.
    view = {"output": output} if asked is None else {"input": asked, "output": output}
    return render("claims.j2", opening=opening(view))


def _checking(claims: Mapping[str, str], sources: Sequence[str]) -> str:
    return render("support.j2", opening=opening({"context": as_text(tuple(sources)), **claims}))


def _claims(reply: Reply, shown: Shown) -> list[str]:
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
