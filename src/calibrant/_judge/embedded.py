"""The embedded judge: a chat model on this machine, read for the probability of each level.

Its questions are chats that start alike: the rubric, then the item field by field, then one question. A chat
depends on the rubric, the view and its own question, and never on what else is being asked.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase
from typing import TYPE_CHECKING, Any

from calibrant._answer import warn
from calibrant._digest import digest
from calibrant._errors import CalibrantError, excerpt, listed
from calibrant._judge.backend import Backend, Claims, HiddenStates, Preference, Question
from calibrant._judge.planted import planted_in
from calibrant._judge.settings import Judge, check_no_method
from calibrant._judge.templates import render, templates_hash
from calibrant._models.hosted.chat import Services
from calibrant._models.local import source
from calibrant._models.local.chats import STATE_TYPE, WORDING, Chat, Depth, Prediction
from calibrant._models.local.reader import RUNTIME, Reader
from calibrant._models.usage import Usage
from calibrant._results.judgment import Judgment, Statement
from calibrant._results.signature import JudgeIdentity
from calibrant._rubric.schema import Rubric
from calibrant._rubric.views import View
from calibrant._scale import Level

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_METHOD = "logprobs"
# What a head can read -> the states that it is made of. Granite's were chosen by measuring, and nothing
# says that they suit another model.
_LAYERS: Mapping[str, tuple[Depth, ...]] = {"middle": (50,), "last": (100,)}
_GRANITE_LAYERS = {**_LAYERS, "middle": (42, 47, 52, 57, WORDING)}

_SYSTEM = "tree_system.j2"
_OPENING = "tree_opening.j2"
_PAIR = "tree_pair.j2"
_CLAIM = "tree_claim.j2"

_PAIR_SYSTEM = "You are a strict and fair judge. Compare the two responses that you are shown."
_PAIR_OPENING = "The better one is Response"
_CLAIM_SYSTEM = "You are a strict and fair judge. Check the claim against the context alone."
_CLAIM_OPENING = "Answer (yes or no):"
_EXAMPLE = "Example"
_AFTER_EXAMPLES = "Now rate this one."
_LABELS = {
    "messages": "Conversation",
    "output": "Response",
    "output_a": "Response A",
    "output_b": "Response B",
}

# An output as short as "In 1998." says nothing without its question.
_BARE_ANSWER_WORDS = 5
# Paragraphs and list entries end a sentence with or without a full stop. Any other line break may be a wrap.
_BLOCK = re.compile(r"\n\s*\n|(?:^|\n)[ \t]*(?:[-*•]|#+|\d{1,2}[.)])[ \t]+")
_END = re.compile(
    r"""(?<![.!?…؟।])(?P<stop>[.!?…؟।]+)(?P<closer>["'”’»)\]*]*)(?:\[\d+\])*\s+|[。！？]+[」』”）]*\s*"""
)
_ABBREVIATION = re.compile(
    r"(?<![\w.'’])(?:(?i:mrs?|ms|dr|prof|gov|sen|rev|sgt|lt|capt|st|mt|jr|sr|vs|cf|approx|e\.g|i\.e) ?"
    r"|(?:[A-Z]\.)*[A-Z])$"
)
# These can end a sentence too, so what follows them decides.
_DOUBTFUL = re.compile(
    r"(?i)(?<![\w.])(?:etc|inc|ltd|co|corp|no|fig|vol|p|jan|feb|mar|apr|aug|sept?|oct|nov|dec|(?:[a-z]\.)+[a-z])$"
)


class EmbeddedBackend(Backend):
    hidden_layers = tuple(_LAYERS)

    def __init__(self, judge: Judge, rubric: Rubric, services: Services) -> None:
        super().__init__(judge, rubric, services)
        check_no_method(judge, but=_METHOD)
        if rubric.prompt or any(criterion.evidence for criterion in rubric.criteria):
            message = "The embedded judge writes no text, so `prompt` and `evidence` are not used."
            warn("judge_writes_no_text", message, judge.model)
        self._name = source.model_name(str(judge.model))
        source.model_folder(self._name)  # to refuse a misspelt path at once
        self._dtype = _dtype(self._name, judge.params)
        self._guarded = judge.params.get("guard") is not False
        self._layers = _GRANITE_LAYERS if self._name == source.GRANITE else _LAYERS
        self._rubric, self._chats = rubric, Chats(rubric)
        self._prompts_hash = self.prompts_hash(str(judge.model), rubric)
        self._reader = Reader(self._name, self._dtype, services.cache, services.workers)

    @classmethod
    def prompts_hash(cls, model: str, rubric: Rubric) -> str:
        reading = [_GRANITE_LAYERS] if source.model_name(model) == source.GRANITE else []
        return digest([Chats(rubric).wording_hash(), RUNTIME, *reading])

    def identity(self) -> JudgeIdentity:
        weights = self._reader.weights
        return JudgeIdentity(
            model=f"local/{self._name}",
            templates=self._prompts_hash,
            method=_METHOD,
            versions=(weights.revision,) if weights else (),
            calls="per-item",
            params={"dtype": self._dtype} | ({} if self._guarded else {"guard": False}),
        )

    def usage(self) -> Usage:
        return Usage(self._reader.calls, self._reader.cached, input_tokens=self._reader.tokens, saved=0.0)

    def prompts(self, view: View, questions: Sequence[Question]) -> list[str]:
        return [self._chats.rating(view, question).prompt for question in questions]

    def claim_prompts(self, output: str, sources: Sequence[str], asked: str | None = None) -> list[str]:
        return [chat.prompt for chat in _claim_chats(sentences_of(output), sources, asked)]

    async def rate(self, view: View, questions: Sequence[Question], repeat: int = 0) -> list[Judgment]:
        # The states cost nothing now, and save a later fit from running the model. A checklist's entry
        # has no anchors, and no head.
        kept = sum(self._layers.values(), ())
        asked = [replace(self._chats.rating(view, q), depths=kept if q.anchors else ()) for q in questions]
        return list(map(judgment_of, questions, await self._read(view, asked, repeat)))

    async def _read(self, view: View, chats: Sequence[Chat], repeat: int = 0) -> list[Prediction]:
        """A small model obeys what is planted in an output, so such an output gets no score."""
        if self._guarded and (planted := planted_in(view, self._rubric)):
            error = (
                f'the output speaks to its judge ("{excerpt(planted, 40)}"), and this one would believe it; '
                "to score it anyway, set the judge's parameter `guard` to false"
            )
            return [Prediction(error=error)] * len(chats)
        return await self._reader.read(chats, repeat)

    async def hidden_states(
        self, view: View, questions: Sequence[Question], layers: Sequence[str], repeat: int = 0
    ) -> list[HiddenStates]:
        if not layers or not set(layers) <= _LAYERS.keys():
            raise CalibrantError(f"The judge keeps the layers {listed(_LAYERS)}, and not {listed(layers)}.")
        depths = sum((self._layers[name] for name in _LAYERS if name in layers), ())
        asked = [replace(self._chats.rating(view, one), answers=(), depths=depths) for one in questions]
        states = []
        for prediction in await self._read(view, asked, repeat):
            found = () if prediction.error else layers
            vectors = {name: _head_input(prediction, self._layers[name]) for name in found}
            states.append(HiddenStates(vectors, prediction.error))
        return states

    async def check_claims(self, output: str, sources: Sequence[str], asked: str | None = None) -> Claims:
        """Each sentence is a claim, and is read after the whole of the sources."""
        claims = sentences_of(output)
        checks = _claim_chats(claims, sources, asked)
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
        (prediction,) = await self._read(view, [_pair_chat(view, question)])
        if prediction.error:
            return Preference(None, error=prediction.error)
        return Preference.of_chances(dict(zip("AB", prediction.probabilities, strict=True)))

    async def warm_up(self) -> None:
        await self._reader.load()

    async def close(self) -> None:
        await self._reader.close()


def _dtype(name: str, params: Mapping[str, Any]) -> str:
    if unknown := sorted(params.keys() - {"dtype", "guard"}):
        raise CalibrantError(f"The embedded judge has no parameter `{unknown[0]}`, only `dtype` and `guard`.")
    dtype = str(params.get("dtype", "auto"))
    if dtype not in ("auto", *source.DTYPES):
        raise CalibrantError(f"`dtype` is one of auto, {listed(source.DTYPES)}, not `{dtype}`.")
    return source.default_dtype(name) if dtype == "auto" else dtype


def judgment_of(question: Question, prediction: Prediction) -> Judgment:
    if prediction.error:
        return Judgment.failed(prediction.error)
    return question.judgment(dict(zip(answers_to(question), prediction.probabilities, strict=True)), _METHOD)


def _head_input(prediction: Prediction, depths: Sequence[Depth]) -> "NDArray[np.float32]":
    """The mean of the states, and then the wording, if that is among them."""
    import numpy as np

    found = {
        depth: np.frombuffer(prediction.states[depth], STATE_TYPE).astype(np.float32) for depth in depths
    }
    wording = [found.pop(WORDING)] if WORDING in found else []
    return np.concatenate([np.mean(list(found.values()), axis=0), *wording])


@dataclass(frozen=True)
class _Entry:
    """A criterion as the system prompt lists it."""

    name: str
    text: str
    steps: tuple[str, ...]
    options: tuple[tuple[str, str | None], ...]  # each answer with its anchor; None stands for n/a


class Chats:
    def __init__(self, rubric: Rubric) -> None:
        self._entries: dict[str, _Entry] = {}
        for criterion in rubric.criteria:
            if criterion.anchors:
                scale = criterion.scale
                anchors = tuple((level, criterion.anchors[level]) for level in scale.levels)
                text, steps = str(criterion.question), criterion.evaluation_steps
                question = Question(criterion.name, text, scale, anchors, criterion.optional, steps)
                self._entries[criterion.name] = _entry(question)

    def wording_hash(self) -> str:
        """It covers the rubric as shown, since every criterion's wording and place bear on the others."""
        templates = templates_hash(_SYSTEM, _OPENING, _PAIR, _CLAIM)
        fixed = [_PAIR_SYSTEM, _PAIR_OPENING, _CLAIM_SYSTEM, _CLAIM_OPENING, _EXAMPLE, _AFTER_EXAMPLES]
        return digest([templates, fixed, _system(self._entries)])

    def rating(self, view: View, question: Question) -> Chat:
        answers = answers_to(question)
        words = tuple(answers.values())
        entries = self._entries
        if question.anchors:
            # The question as asked, which a probe may have changed.
            entries = {**entries, question.name: _entry(question)}
        text = question.text.strip()
        if question.anchors and sum(entry.text == text for entry in entries.values()) > 1:
            text = f"{question.name}: {text}"
        opening = render(
            _OPENING,
            text=text,
            answers=words,
            in_rubric=bool(question.anchors),
            numbered=words[0].isdigit(),
        )
        examples = _examples(question, answers, opening)
        return Chat(_system(entries), (*examples, *_fields(view)), opening, words)


def _pair_chat(view: View, question: Question) -> Chat:
    anchors = dict(question.anchors)
    asked = render(
        _PAIR,
        text=question.text.strip(),
        steps=question.evaluation_steps,
        best=anchors.get(question.scale.best),
        worst=anchors.get(question.scale.worst),
    )
    return Chat(_PAIR_SYSTEM, _fields(view, then=asked), _PAIR_OPENING, ("A", "B"))


def _claim_chats(sentences: Sequence[str], sources: Sequence[str], asked: str | None) -> list[Chat]:
    """A chat for each sentence, or none where the sources are blank."""
    context = "\n\n".join(source.strip() for source in sources if source.strip())
    if not context:
        return []
    is_bare_answer = len(sentences) == 1 and len(sentences[0].split()) <= _BARE_ANSWER_WORDS
    chats = []
    for claim in sentences:
        question = render(_CLAIM, claim=claim, asked=asked if is_bare_answer else None)
        parts = _fields({"context": context}, then=question)
        chats.append(Chat(_CLAIM_SYSTEM, parts, _CLAIM_OPENING, ("no", "yes")))
    return chats


def answers_to(question: Question) -> dict[Level | None, str]:
    """The word that stands for each level, or for n/a, which is None. It has to be a single token."""
    levels: list[Level | None] = list(dict(question.anchors) or question.scale.levels)
    if question.optional:
        levels.append(None)
    are_digits = all(isinstance(level, int) and 0 <= level <= 9 for level in levels)
    if are_digits or set(levels) == {"yes", "no"}:
        return {level: str(level) for level in levels}
    if len(levels) > len(ascii_uppercase):
        raise CalibrantError(
            f"Criterion {question.name} has {len(levels)} possible answers, and the embedded judge chooses "
            f"among at most {len(ascii_uppercase)}. Use fewer levels or another judge."
        )
    return dict(zip(levels, ascii_uppercase, strict=False))


def _entry(question: Question) -> _Entry:
    anchors = dict(question.anchors)
    options: list[tuple[str, str | None]] = []
    for level, answer in answers_to(question).items():
        if level is None:
            options.append((answer, None))
        elif isinstance(level, str) and level != answer:
            options.append((answer, f"{level}: {anchors[level].strip()}"))
        else:
            options.append((answer, anchors[level].strip()))
    return _Entry(question.name, question.text.strip(), question.evaluation_steps, tuple(options))


def _system(entries: Mapping[str, _Entry]) -> str:
    return render(_SYSTEM, criteria=list(entries.values())).strip()


def _fields(view: View, then: str | None = None) -> tuple[str, ...]:
    """A label is a part of its own, so that it is read once for all the texts that follow it."""
    parts = []
    separator = ""
    for name, text in view.items():
        label = _LABELS.get(name) or name.replace("_", " ").capitalize()
        parts += [f"{separator}{label}:", f" {text}"]
        separator = "\n\n"
    if then is not None:
        parts.append(separator + then)
    return tuple(parts)


def _examples(question: Question, answers: Mapping[Level | None, str], opening: str) -> Sequence[str]:
    """They come before the item, so that they are read once in a run."""
    if not question.examples:
        return []
    shown = []
    for example in question.examples:
        fields = "".join(_fields(example.view))
        shown.append(f"{_EXAMPLE}\n{fields}\n\n{opening.rstrip()} {answers[example.level]}\n\n")
    return ["".join(shown) + f"{_AFTER_EXAMPLES}\n"]


def sentences_of(text: str) -> list[str]:
    """The sentences of a text, each on one line. Scraps with no letter or digit are not sentences."""
    sentences = (sentence for block in _BLOCK.split(text) for sentence in _cut(block))
    return [" ".join(sentence.split()) for sentence in sentences if any(map(str.isalnum, sentence))]


def _cut(block: str) -> Iterator[str]:
    start = 0
    for end in _END.finditer(block):
        before = block[max(start, end.start() - 12) : end.start()]
        following = block[end.end() : end.end() + 1]
        if not _goes_on(before, end, following):
            yield block[start : end.end()]
            start = end.end()
    yield block[start:]


def _goes_on(before: str, end: re.Match[str], following: str) -> bool:
    """Whether a sentence continues past what looks like its end."""
    if end["stop"] == "." and not end["closer"]:
        if _DOUBTFUL.search(before) and not following.isupper():
            return True
        return _ABBREVIATION.search(before) is not None
    if end["closer"] or end["stop"] in {"...", "…"}:
        return following.islower()
    return False
