"""The embedded judge: a chat model on this machine, read for the probability of each level.

It sees the whole rubric, and reads an item once for all the criteria that are shown it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from calibrant._answer import warn
from calibrant._digest import digest
from calibrant._errors import CalibrantError, did_you_mean, listed
from calibrant._judge.backend import Backend, Claims, HiddenStates, Preference, Question
from calibrant._judge.embedded import chats
from calibrant._judge.settings import Judge, check_no_method
from calibrant._models.hosted.chat import Services
from calibrant._models.local import source
from calibrant._models.local.reader import RUNTIME, STATE_TYPE, Prediction, Reader
from calibrant._results.judgment import Judgment, Statement
from calibrant._results.signature import JudgeIdentity
from calibrant._results.usage import Usage
from calibrant._rubric.schema import Rubric
from calibrant._rubric.views import View
from calibrant._scale import Level

_METHOD = "logprobs"
# Each layer that is kept -> how far up the model it is, in percent.
_DEPTHS = {"middle": 50, "last": 100}


class EmbeddedBackend(Backend):
    hidden_layers = tuple(_DEPTHS)

    def __init__(self, judge: Judge, rubric: Rubric, services: Services) -> None:
        super().__init__(judge, rubric, services)
        check_no_method(judge, but=_METHOD)
        if rubric.prompt or any(criterion.evidence for criterion in rubric.criteria):
            message = (
                "The embedded judge writes no text, so the rubric's `prompt` and `evidence` are not used."
            )
            warn("judge_writes_no_text", message, judge.model)
        self._name = source.model_name(str(judge.model))
        source.model_folder(self._name)  # to refuse a misspelt path at once
        self._dtype = _dtype(self._name, judge.params)
        self._chats = chats.Chats(rubric)
        self._prompts_hash = self.prompts_hash(self._name, rubric)
        self._reader = Reader(self._name, self._dtype, services.cache, services.workers)

    @classmethod
    def prompts_hash(cls, model: str, rubric: Rubric) -> str:
        return digest([chats.Chats(rubric).wording_hash(), RUNTIME])

    def identity(self) -> JudgeIdentity:
        weights = self._reader.weights
        return JudgeIdentity(
            model=f"local/{self._name}",
            templates=self._prompts_hash,
            method=_METHOD,
            versions=(weights.revision,) if weights else (),
            calls="per-item",
            params={"dtype": self._dtype},
        )

    def usage(self) -> Usage:
        return Usage(self._reader.calls, self._reader.cached, input_tokens=self._reader.tokens, saved=0.0)

    def prompts(self, view: View, questions: Sequence[Question]) -> list[str]:
        return [self._chats.rating(view, question).prompt for question in questions]

    def claim_prompts(self, output: str, sources: Sequence[str], asked: str | None = None) -> list[str]:
        return [chat.prompt for chat in chats.claims(chats.sentences_of(output), sources, asked)]

    async def rate(self, view: View, questions: Sequence[Question], repeat: int = 0) -> list[Judgment]:
        asked = []
        for question in questions:
            # The states cost nothing now, and save a later fit from running the model. A checklist's entry
            # has no anchors, and no head.
            depths = tuple(_DEPTHS.values()) if question.anchors else ()
            asked.append(replace(self._chats.rating(view, question), depths=depths))
        return list(map(judgment_of, questions, await self._reader.read(asked, repeat)))

    async def hidden_states(
        self, view: View, questions: Sequence[Question], layers: Sequence[str], repeat: int = 0
    ) -> list[HiddenStates]:
        if not layers or not set(layers) <= _DEPTHS.keys():
            raise CalibrantError(
                f"The judge keeps the layers {listed(_DEPTHS)}, and was asked for {listed(layers) or 'none'}."
            )
        depths = tuple(sorted(_DEPTHS[layer] for layer in layers))
        asked = [replace(self._chats.rating(view, one), answers=(), depths=depths) for one in questions]
        return [_hidden_states(prediction, layers) for prediction in await self._reader.read(asked, repeat)]

    async def check_claims(self, output: str, sources: Sequence[str], asked: str | None = None) -> Claims:
        """Each sentence is a claim, and is read after the whole of the sources."""
        claims = chats.sentences_of(output)
        checks = chats.claims(claims, sources, asked)
        if not checks:
            findings = [Statement(claim, False, "There is no source.", probability=0.0) for claim in claims]
            return Claims(tuple(findings), _METHOD)
        findings = []
        for claim, prediction in zip(claims, await self._reader.read(checks), strict=True):
            if prediction.error:
                return Claims(error=prediction.error)
            _, support = prediction.probabilities
            findings.append(Statement(claim, support > 0.5, probability=support))
        return Claims(tuple(findings), _METHOD)

    async def prefer(self, view: View, question: Question) -> Preference:
        (prediction,) = await self._reader.read([chats.pair(view, question)])
        if prediction.error:
            return Preference(None, error=prediction.error)
        a, b = prediction.probabilities
        reason = _odds({"A": a, "B": b})
        if a == b:
            return Preference("tie", reason)
        return Preference("A" if a > b else "B", reason)

    async def warm_up(self) -> None:
        await self._reader.load()

    async def close(self) -> None:
        await self._reader.close()


def _dtype(name: str, params: Mapping[str, Any]) -> str:
    if unknown := sorted(params.keys() - {"dtype"}):
        raise CalibrantError(
            f"The embedded judge has no parameter `{unknown[0]}`.{did_you_mean(unknown[0], ['dtype'])} "
            "It generates no text, and takes only `dtype`."
        )
    dtype = str(params.get("dtype", "auto"))
    if dtype == "auto":
        return source.default_dtype(name)
    if dtype not in source.DTYPES:
        raise CalibrantError(
            f"The embedded judge has no dtype `{dtype}`.{did_you_mean(dtype, source.DTYPES)} "
            f"Use one of auto, {listed(source.DTYPES)}."
        )
    return dtype


def judgment_of(question: Question, prediction: Prediction) -> Judgment:
    if prediction.error:
        return Judgment.failed(prediction.error)
    answered = dict(zip(chats.answers_to(question), prediction.probabilities, strict=True))
    chances = {level: answered[level] for level in question.scale.levels}
    reason = _odds({**chances, "n/a": answered[None]} if question.optional else chances)
    if answered.get(None, 0) > 0.5:
        return Judgment("not_applicable", reason=reason, method=_METHOD)
    return Judgment.of_chances(question.scale, chances, reason=reason, method=_METHOD)


def _odds(chances: Mapping[Level, float]) -> str:
    """The judge writes no reason, so this stands for one."""
    return "Probabilities: " + ", ".join(f"{level}: {chance:.0%}" for level, chance in chances.items())


def _hidden_states(prediction: Prediction, layers: Sequence[str]) -> HiddenStates:
    import numpy as np

    if prediction.error:
        return HiddenStates({}, error=prediction.error)
    vectors = {}
    for layer in layers:
        vectors[layer] = np.frombuffer(prediction.states[_DEPTHS[layer]], STATE_TYPE).astype(np.float32)
    return HiddenStates(vectors)
