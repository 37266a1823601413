"""The embedded judge that sees the whole rubric, and reads an item once for all the criteria shown it."""

from collections.abc import Sequence
from dataclasses import replace

from calibrant._digest import digest
from calibrant._errors import CalibrantError, listed
from calibrant._judge.backend import Backend, Claims, HiddenStates, Preference, Question
from calibrant._judge.embedded import tree_prompts
from calibrant._judge.embedded.backend import METHOD, check_settings, dtype_of, judgment_of, preference_of
from calibrant._judge.embedded.claims import unsourced
from calibrant._judge.embedded.sentences import sentences
from calibrant._judge.settings import Judge
from calibrant._models.hosted.chat import Services
from calibrant._models.local import source
from calibrant._models.local.ask import STATE_TYPE, TreeAsk, TreeReading
from calibrant._models.local.tree_reader import RUNTIME, TreeReader
from calibrant._results.judgment import Judgment, Statement
from calibrant._results.signature import JudgeIdentity
from calibrant._results.usage import Usage
from calibrant._rubric.schema import Rubric
from calibrant._rubric.views import View

# Each layer that is kept -> how far up the model it is, in percent.
_DEPTHS = {"middle": 50, "last": 100}


class TreeBackend(Backend):
    hidden_layers = tuple(_DEPTHS)

    def __init__(self, judge: Judge, rubric: Rubric, services: Services) -> None:
        super().__init__(judge, rubric, services)
        assert judge.model is not None
        check_settings(judge, rubric)
        self._name = source.model_name(judge.model)
        if self._name == source.DEFAULT_MODEL:
            raise CalibrantError(
                f"{self._name} reads each criterion apart, so it takes no --calls per-item. "
                "Leave that out, or name `local/granite`."
            )
        self._dtype = dtype_of(self._name, judge.params, as_tree=True)
        self._chats = tree_prompts.Chats(rubric)
        self._prompts_hash = self.prompts_hash(judge.model, rubric)
        self._reader = TreeReader(self._name, self._dtype, services.cache, services.workers)

    @classmethod
    def prompts_hash(cls, model: str, rubric: Rubric) -> str:
        return digest([tree_prompts.Chats(rubric).wording_hash(), RUNTIME])

    def identity(self) -> JudgeIdentity:
        return JudgeIdentity(
            model=f"local/{self._name}",
            templates=self._prompts_hash,
            method=METHOD,
            versions=(self._reader.revision,) if self._reader.revision else (),
            calls="per-item",
            params={"dtype": self._dtype},
        )

    def usage(self) -> Usage:
        return Usage(self._reader.calls, self._reader.cached, input_tokens=self._reader.tokens, saved=0.0)

    def prompts(self, view: View, questions: Sequence[Question]) -> list[str]:
        prompts = []
        for question in questions:
            ask, _ = self._chats.rating(view, question)
            prompts.append(ask.prompt)
        return prompts

    def claim_prompts(self, output: str, sources: Sequence[str], asked: str | None = None) -> list[str]:
        return [ask.prompt for ask in tree_prompts.claims(sentences(output), sources, asked)]

    async def rate(self, view: View, questions: Sequence[Question], repeat: int = 0) -> list[Judgment]:
        asks: list[TreeAsk] = []
        levels_asked = []
        for question in questions:
            ask, levels = self._chats.rating(view, question)
            # The states cost nothing now, and save a later fit from running the model. A checklist's entry
            # has no anchors, and no head.
            if question.anchors:
                ask = replace(ask, depths=tuple(_DEPTHS.values()))
            asks.append(ask)
            levels_asked.append(levels)
        readings = await self._reader.read(asks, repeat)
        judgments = []
        for question, levels, reading in zip(questions, levels_asked, readings, strict=True):
            judgments.append(judgment_of(question, levels, reading))
        return judgments

    async def hidden_states(
        self, view: View, questions: Sequence[Question], layers: Sequence[str], repeat: int = 0
    ) -> list[HiddenStates]:
        if not layers or not set(layers) <= _DEPTHS.keys():
            raise CalibrantError(
                f"The judge keeps the layers {listed(_DEPTHS)}, and was asked for {listed(layers) or 'none'}."
            )
        depths = tuple(sorted(_DEPTHS[layer] for layer in layers))
        asks = []
        for question in questions:
            ask, _ = self._chats.rating(view, question)
            asks.append(replace(ask, answers=(), depths=depths))
        return [_hidden_states(reading, layers) for reading in await self._reader.read(asks, repeat)]

    async def check_claims(self, output: str, sources: Sequence[str], asked: str | None = None) -> Claims:
        """Each sentence is a claim, and is read after the whole of the sources."""
        claims = sentences(output)
        asks = tree_prompts.claims(claims, sources, asked)
        if not asks:
            return unsourced(claims)
        findings = []
        for claim, reading in zip(claims, await self._reader.read(asks), strict=True):
            if reading.error:
                return Claims(error=reading.error)
            _, support = reading.probabilities
            findings.append(Statement(claim, support > 0.5, probability=support))
        return Claims(tuple(findings), METHOD)

    async def prefer(self, view: View, question: Question) -> Preference:
        (reading,) = await self._reader.read([tree_prompts.pair(view, question)])
        return preference_of(reading)

    async def warm_up(self) -> None:
        await self._reader.load()

    async def close(self) -> None:
        await self._reader.close()


def _hidden_states(reading: TreeReading, layers: Sequence[str]) -> HiddenStates:
    import numpy as np

    if reading.error:
        return HiddenStates({}, error=reading.error)
    vectors = {}
    for layer in layers:
        vectors[layer] = np.frombuffer(reading.states[_DEPTHS[layer]], STATE_TYPE).astype(np.float32)
    return HiddenStates(vectors)
