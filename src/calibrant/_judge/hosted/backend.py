"""The back end for any model that litellm reaches."""

import os.path
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from statistics import fmean

from calibrant._digest import digest
from calibrant._errors import CalibrantError
from calibrant._judge.backend import Backend, Claims, Preference, Question
from calibrant._judge.evidence import checked_quotes
from calibrant._judge.hosted import claims as hosted_claims
from calibrant._judge.hosted.dialogue import Failure, ask
from calibrant._judge.hosted.prompts import TEXT, Prompts, criterion_text, object_of, one_of, score_schema
from calibrant._judge.replies.logprobs import weighted_score
from calibrant._judge.replies.objects import (
    CutOffError,
    Shown,
    UnreadableError,
    only_entry,
    reason_of,
    take_apart,
)
from calibrant._judge.replies.parser import Reading, read_score, read_scores
from calibrant._judge.settings import Judge, price_of
from calibrant._judge.templates import render, users_template
from calibrant._models.hosted.chat import ChatModel, Connection, Prompt, Services
from calibrant._models.hosted.replies import Reply
from calibrant._models.hosted.secrets import shaping_params
from calibrant._models.hosted.transport import describe
from calibrant._notices import warn
from calibrant._results.judgment import Judgment
from calibrant._results.signature import JudgeIdentity
from calibrant._results.usage import Usage
from calibrant._rubric.blocks import Price
from calibrant._rubric.schema import Rubric, origin
from calibrant._rubric.views import View
from calibrant._runtime.concurrency import gather

# Providers cache prefixes from about 1,024 tokens.
_CACHEABLE_CHARACTERS = 4096
# Replies without logprobs beyond this share mean that the provider has changed, not that one call fell back.
_MOST_WITHOUT_LOGPROBS = 0.05
_CRITERIA_IN_USUAL_ROOM = 6
_OURS = {
    *("model", "messages", "stream", "response_format", "tools", "tool_choice", "n", "logprobs"),
    *("num_retries", "max_retries", "retry_policy", "fallbacks", "drop_params", "caching", "mock_response"),
}
_WINNERS = {"a": "A", "b": "B", "tie": "tie"}

Scored = tuple[Reading, Reply]


class HostedBackend(Backend):
    writes_text = True

    def __init__(self, judge: Judge, rubric: Rubric, services: Services) -> None:
        super().__init__(judge, rubric, services)
        assert judge.model is not None
        own = users_template(rubric.prompt, origin(rubric).where("prompt")) if rubric.prompt else None
        self._prompts = Prompts(own, rubric.prompt)
        _check(judge, self._prompts)
        self._samples = judge.samples or 1
        self._logprobs = judge.method in ("auto", "logprobs")
        self._params = {"temperature": 1 if judge.samples else 0, **judge.params}
        # Only scores are sampled. Claims and pairs get one answer, which should be the likeliest.
        self._temperature = self._params["temperature"] if judge.samples else None
        connection = Connection(
            judge.model,
            judge.api_base,
            judge.api_key,
            {"temperature": 0, **judge.params},
            price_of(judge),
            judge.method == "logprobs",
        )
        self.model = ChatModel(connection, services)
        self._had_logprobs = Counter[bool]()

    @classmethod
    def prompts_hash(cls, model: str, rubric: Rubric) -> str:
        return Prompts(source=rubric.prompt).hash

    async def price(self) -> Price | None:
        if self._judge.price is not None:
            return price_of(self._judge)
        listed_as = self._judge.params.get("base_model", self._judge.model)
        return (await describe(listed_as)).price

    def identity(self) -> JudgeIdentity:
        dropped = self.model.negotiation.dropped - {"n"}
        params = {**shaping_params(self._params), "response_format": "json_schema"}
        return JudgeIdentity(
            model=str(self._judge.model),
            templates=self._prompts.hash,
            method=self._method(),
            versions=tuple(sorted(self.model.versions - {""})),
            samples=self._samples,
            calls=str(self._judge.calls),
            params={name: value for name, value in params.items() if name not in dropped},
            dropped=tuple(sorted(dropped)),
            endpoint=digest(self.model.endpoint) if self.model.endpoint else None,
        )

    def _method(self) -> str:
        given, lacking = self._had_logprobs[True], self._had_logprobs[False]
        if len(self.model.settings) > 1:
            return "mixed"
        if not self._logprobs or not given + lacking:
            return str(self._judge.method)
        if not given:
            return "direct"
        return "logprobs" if lacking <= max(1, _MOST_WITHOUT_LOGPROBS * (given + lacking)) else "mixed"

    def usage(self) -> Usage:
        return Usage(**asdict(self.model.bill))

    def prompts(self, view: View, questions: Sequence[Question]) -> list[str]:
        return [self._prompts.rating(view, batch) for batch in self._batches(questions)]

    def claim_prompts(self, output: str, sources: Sequence[str], asked: str | None = None) -> list[str]:
        return hosted_claims.prompts(output, sources, asked)

    async def rate(self, view: View, questions: Sequence[Question], repeat: int = 0) -> list[Judgment]:
        batches, texts = self._batches(questions), self.prompts(view, questions)
        cacheable = len(texts) > 1 and len(texts[0]) >= _CACHEABLE_CHARACTERS
        shared = len(os.path.commonprefix(texts)) if cacheable else 0  # noqa: RUF071 (not paths)
        shown = Shown("\n".join(view.values()))

        async def rate_batch(index: int) -> list[Judgment]:
            prompt = self._prompt(texts[index], batches[index], repeat)
            prompt = replace(prompt, shared=shared if shared >= _CACHEABLE_CHARACTERS else 0)
            if len(batches[index]) > 1:
                return await self._rate_together(view, batches[index], prompt, shown)
            return [await self._rate_alone(view, batches[index][0], prompt, shown)]

        # A provider caches a prefix once a call has been through, so calls made all at once would each pay.
        ahead = [await rate_batch(0)] if shared >= _CACHEABLE_CHARACTERS else []
        rest = await gather(rate_batch(index) for index in range(len(ahead), len(batches)))
        names = (question.name for batch in batches for question in batch)
        judgments = dict(zip(names, (judgment for batch in ahead + rest for judgment in batch), strict=True))
        return [judgments[question.name] for question in questions]

    async def check_claims(self, output: str, sources: Sequence[str], asked: str | None = None) -> Claims:
        return await hosted_claims.check_claims(self.model, output, sources, asked)

    async def prefer(self, view: View, question: Question) -> Preference:
        criterion = criterion_text(replace(question, optional=False, examples=()))
        opening = self._prompts.opening(view)
        text = render("pairwise.j2", opening=opening, criterion=criterion, best=question.scale.best)

        def read(reply: Reply) -> Preference:
            data, winner = only_entry(take_apart(reply, Shown(opening)), "winner")
            if (word := str(winner).strip().casefold().removeprefix("output_")) not in _WINNERS:
                raise UnreadableError('"winner" is not "A", "B" or "tie"')
            return Preference(_WINNERS[word], reason_of(data))  # type: ignore[arg-type]

        schema = object_of(reason=TEXT, winner=one_of(list(_WINNERS.values())))
        (got,) = await ask(self.model, Prompt((text,), schema), read)
        return Preference(None, error=got.error) if isinstance(got, Failure) else got

    def _batches(self, questions: Sequence[Question]) -> list[Sequence[Question]]:
        if self._judge.calls == "per-item":
            # By name, since the signature does not see the order of a rubric's criteria and a judge does.
            return [sorted(questions, key=lambda question: question.name)]
        return [[question] for question in questions]

    def _prompt(self, text: str, questions: Sequence[Question], repeat: int) -> Prompt:
        room = 1 + (len(questions) - 1) // _CRITERIA_IN_USUAL_ROOM
        return Prompt(
            (text,), score_schema(questions), self._logprobs, room, repeat, temperature=self._temperature
        )

    async def _rate_alone(self, view: View, question: Question, prompt: Prompt, shown: Shown) -> Judgment:
        got = await ask(self.model, prompt, lambda r: (read_score(r, question, shown), r), self._samples)
        if failure := next((sample for sample in got if isinstance(sample, Failure)), None):
            return Judgment.failed(failure.error, reply=failure.reply)
        return self._judgment(view, question, [sample for sample in got if not isinstance(sample, Failure)])

    async def _rate_together(
        self, view: View, questions: Sequence[Question], prompt: Prompt, shown: Shown
    ) -> list[Judgment]:
        def read(reply: Reply) -> dict[str, Scored]:
            try:
                return {name: (got, reply) for name, got in read_scores(reply, questions, shown).items()}
            except CutOffError:
                raise
            except UnreadableError:
                return {}

        samples = await ask(self.model, prompt, read, self._samples)

        async def judgment(question: Question) -> Judgment:
            if failure := next((sample for sample in samples if isinstance(sample, Failure)), None):
                return Judgment.failed(failure.error, reply=failure.reply)
            scored = [s[question.name] for s in samples if isinstance(s, dict) and question.name in s]
            if len(scored) == len(samples):
                return self._judgment(view, question, scored)
            alone = self._prompt(self._prompts.rating(view, [question]), [question], prompt.repeat)
            return await self._rate_alone(view, question, alone, shown)

        return await gather(map(judgment, questions))

    def _judgment(self, view: View, question: Question, samples: Sequence[Scored]) -> Judgment:
        scores = [reading.score for reading, _ in samples if reading.score is not None]
        method = "samples" if self._judge.samples else "direct"
        if self._logprobs:
            self._note_logprobs(samples[0][1])
        if len(scores) * 2 < len(samples):
            reason = next(reading.reason for reading, _ in samples if reading.score is None)
            return Judgment("not_applicable", reason=reason, method=method)
        score = fmean(scores)
        level = question.scale.nearest(score)
        # The reason shown is that of the sample nearest to the mean.
        reading, reply = min(
            samples, key=lambda s: float("inf") if s[0].score is None else abs(s[0].score - score)
        )
        if self._logprobs:
            weighted = (
                None if reading.position is None else weighted_score(reply, reading.position, score, question)
            )
            if weighted is not None:
                score, method = weighted, "logprobs"
        evidence = checked_quotes(reading.quotes, view) if question.evidence else ()
        return Judgment.on_scale(
            question.scale, score, level, reason=reading.reason, method=method, evidence=evidence
        )

    def _note_logprobs(self, reply: Reply) -> None:
        given = any(candidates for _, candidates in reply.tokens or ())
        self._had_logprobs[given] += 1
        if not self._had_logprobs[True] and self._judge.method == "logprobs":
            raise CalibrantError(
                f"{self._judge.model} returned no logprobs. Use --method auto, direct or samples."
            )


def _check(judge: Judge, prompts: Prompts) -> None:
    if ours := sorted(_OURS & judge.params.keys()):
        raise CalibrantError(
            f"Calibrant controls the parameter `{ours[0]}` itself. Remove it; --method and --samples choose "
            "how scores are read."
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
