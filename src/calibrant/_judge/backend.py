"""What a judge back end is asked, and the class that it answers through."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from calibrant._digest import digest
from calibrant._errors import CalibrantError
from calibrant._judge.settings import Judge
from calibrant._models.hosted.chat import Services
from calibrant._models.hosted.secrets import endpoint_of, shaping_params
from calibrant._models.usage import Usage
from calibrant._results.judgment import Judgment, Statement
from calibrant._results.signature import JudgeIdentity
from calibrant._rubric.blocks import Price
from calibrant._rubric.schema import Rubric
from calibrant._rubric.views import View
from calibrant._runtime.loop import gather
from calibrant._scale import Level, Scale

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)  # by identity, so that a question can be hashed
class ShownExample:
    view: View
    level: Level
    reason: str | None = None


@dataclass(frozen=True)
class Question:
    """A criterion as it is put to the judge."""

    name: str
    text: str
    scale: Scale  # `Classes` where the levels have no order, and a mean of their scores is none of them
    anchors: tuple[tuple[Level, str], ...]  # in the order to show them; empty for a plain yes/no question
    optional: bool = False
    evaluation_steps: tuple[str, ...] = ()
    examples: tuple[ShownExample, ...] = ()
    evidence: bool = False

    def judgment(self, chances: Mapping[Level | None, float], method: str) -> Judgment:
        """From the probability of each level, and of None for n/a."""
        of_levels = {level: chances.get(level, 0.0) for level in self.scale.levels}
        reason = odds({**of_levels, "n/a": chances.get(None, 0.0)} if self.optional else of_levels)
        confidence = max(chances.values())
        if chances.get(None, 0.0) > 0.5:
            return Judgment("not_applicable", reason=reason, method=method, confidence=confidence)
        return Judgment.of_chances(self.scale, of_levels, reason=reason, method=method, confidence=confidence)


def odds(chances: Mapping[Any, float]) -> str:
    """What stands for a reason, from a judge that writes none."""
    return "Probabilities: " + ", ".join(f"{answer}: {chance:.0%}" for answer, chance in chances.items())


# Of one item or step: each view, with the questions that are shown it.
Asks = Sequence[tuple[View, list[Question]]]


@dataclass(frozen=True)
class Preference:
    """The better of `output_a` and `output_b`, or the error that prevented a choice."""

    winner: Literal["A", "B", "tie"] | None
    reason: str | None = None
    error: str | None = None
    confidence: float | None = None

    @classmethod
    def of_chances(cls, chances: Mapping[str, float]) -> "Preference":
        """From the probabilities of `A`, `B` and perhaps `tie`."""
        a, b, tie = (chances.get(winner, 0.0) for winner in ("A", "B", "tie"))
        if a == b or tie >= max(a, b):
            return cls("tie", odds(chances), confidence=tie)
        return cls("A" if a > b else "B", odds(chances), confidence=max(a, b))


@dataclass(frozen=True)
class Claims:
    """An output's claims with their findings, or the error that prevented them."""

    findings: tuple[Statement, ...] = ()
    method: str | None = None
    error: str | None = None


@dataclass(frozen=True)
class HiddenStates:
    """The model's state where it answers one question, by layer, or the error that prevented it."""

    layers: Mapping[str, "NDArray[np.float32]"]
    error: str | None = None


class Backend(ABC):
    """A judge for the length of one run. A new back end needs only `rate`.

    Many calls are awaited at once. What goes wrong with one item comes back as data. What would go wrong
    with every item, such as bad credentials, raises `CalibrantError`.
    """

    # Change it with whatever changes the scores, and records of the old one go stale.
    version: str = ""
    # Whether it writes its replies, and so has output tokens and takes a method, samples and a call mode.
    writes_text: ClassVar[bool] = False
    # The layers that `hidden_states` can give, lowest first.
    hidden_layers: ClassVar[tuple[str, ...]] = ()
    # Whether, in `rate_views`, a judgment also depends on the other views.
    reads_views_together: ClassVar[bool] = False
    # Whether it may be given a view with images in it.
    sees_images: ClassVar[bool] = False

    def __init__(self, judge: Judge, rubric: Rubric, services: Services) -> None:
        """Check the settings. Nothing is loaded or connected before a call needs it."""
        self.judge = judge

    def identity(self) -> JudgeIdentity:
        """The judge as planned, filled in with what has really run so far."""
        model, params = str(self.judge.model), self.judge.params
        endpoint = endpoint_of(model, self.judge.api_base, params)
        return JudgeIdentity(
            model,
            templates="",
            method="direct",
            versions=(str(self.version),),
            params=shaping_params(params),
            endpoint=digest(endpoint) if endpoint else None,
        )

    @abstractmethod
    async def rate(self, view: View, questions: Sequence[Question], repeat: int = 0) -> list[Judgment]:
        """One judgment for each question. A new `repeat` number asks afresh and not from the cache."""

    async def rate_views(self, asks: Asks, repeat: int = 0) -> dict[str, Judgment]:
        """`rate` for each view. The judgments are by the questions' names."""
        answers = await gather(self.rate(view, questions, repeat) for view, questions in asks)
        names = (question.name for _, questions in asks for question in questions)
        return dict(zip(names, chain(*answers), strict=True))

    @classmethod
    def prompts_hash(cls, model: str, rubric: Rubric) -> str:
        """A hash of the wording that this model would be asked in today: its identity's `templates`."""
        return ""

    def usage(self) -> Usage:
        return Usage()

    async def price(self) -> Price | None:
        """None where it is unknown."""
        return Price(input=0, output=0)

    def prompts(self, view: View, questions: Sequence[Question]) -> list[str]:
        """Exactly the texts that `rate` sends first. Loads no model and makes no call."""
        return []

    def claim_prompts(self, output: str, sources: Sequence[str], asked: str | None = None) -> list[str]:
        """Likewise for `check_claims`, with the output standing in for claims that a reply will give."""
        return []

    async def check_claims(self, output: str, sources: Sequence[str], asked: str | None = None) -> Claims:
        """Split an output into claims and find whether the sources support each. `asked` is the input."""
        raise CalibrantError(f"{self.judge.model} cannot check claims. Name another judge.")

    async def prefer(self, view: View, question: Question) -> Preference:
        """Choose between the view's `output_a` and `output_b`, in the order given."""
        raise CalibrantError(f"{self.judge.model} cannot judge pairs. Name another judge.")

    async def hidden_states(
        self, view: View, questions: Sequence[Question], layers: Sequence[str], repeat: int = 0
    ) -> list[HiddenStates]:
        """One for each question. What `rate` has read costs nothing, and the rest stops at the top layer."""
        raise CalibrantError(f"{self.judge.model} has no hidden states to give. Name `local`.")

    async def check_sight(self) -> None:
        """Raise if it cannot be shown images."""
        if not self.sees_images:
            raise CalibrantError(f"{self.judge.model} cannot see images. Name a judge that can.")

    async def warm_up(self) -> None:
        """Load now whatever the first call would wait for."""
        return

    def finish(self) -> None:
        """Every item has been judged. Raise where that showed that this judge can judge none."""
        return

    async def close(self) -> None:
        """Let go of whatever the run held."""
        return
