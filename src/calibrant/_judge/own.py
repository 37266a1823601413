"""Judges that Calibrant did not write: the user's own function, and the back ends that packages add."""

import asyncio
import inspect
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import entry_points
from typing import Any

from calibrant._code_version import code_version
from calibrant._commands import option
from calibrant._data.images import MARKER, images_in
from calibrant._errors import CalibrantError, excerpt, raised
from calibrant._judge.backend import Backend, Question
from calibrant._judge.settings import PYTHON, Judge, check_no_method
from calibrant._models.hosted.chat import Services
from calibrant._models.hosted.limits import Throttle
from calibrant._models.hosted.litellm_import import load_litellm
from calibrant._models.usage import Usage
from calibrant._results.judgment import Judgment
from calibrant._results.signature import JudgeIdentity
from calibrant._rubric.schema import Rubric, origin
from calibrant._rubric.views import View
from calibrant._runtime.loop import gather
from calibrant._scale import Level, Scale
from calibrant._user_code import UserCodeError, call, load_function

ENTRY_POINTS = "calibrant.backends"
_NOT_APPLICABLE = "n/a"
_TIMEOUT_SECONDS = 600
_ROUNDING = 0.02  # how far from 1 a function's probabilities may sum


class _Outside(Backend):
    """Holds another author's judge to the run's limits. What it costs is unknown, unless it says."""

    def __init__(self, judge: Judge, rubric: Rubric, services: Services) -> None:
        self._throttle, self._calls = services.throttle, 0
        super().__init__(judge, rubric, services)
        check_no_method(judge, but="direct")
        if judge.max_cost is not None:
            raise CalibrantError(f"What {judge.model} costs is unknown, so leave out {option('max_cost')}.")

    def usage(self) -> Usage:
        return Usage(self._calls, cost=None)

    async def price(self) -> None:
        return None


@dataclass(frozen=True)
class ShownCriterion:
    """What a function is told of a criterion. A `Question` also knows an item's right class."""

    name: str
    question: str
    levels: Mapping[Level, str]  # each with its anchor, from the worst to the best
    optional: bool
    evaluation_steps: tuple[str, ...]


class FunctionBackend(_Outside):
    """Nothing is cached: a function may read files or call services that no key could cover."""

    sees_images = True

    def __init__(self, judge: Judge, rubric: Rubric, services: Services) -> None:
        super().__init__(judge, rubric, services)
        reference = str(judge.model).removeprefix(PYTHON)
        if judge.named_by_rubric and not services.allow_code:
            raise CalibrantError(
                f"{origin(rubric).where('judge', 'model')}: the judge is Python code, `{reference}`. If you "
                f"trust the rubric, give {option('allow_code', True)}."
            )
        self._seconds = judge.params.get("timeout", _TIMEOUT_SECONDS)
        if judge.params.keys() - {"timeout"} or not _number(self._seconds) > 0:
            raise CalibrantError(f"The only parameter of {judge.model} is `timeout`, in seconds above 0.")
        folder = origin(rubric).folder if judge.named_by_rubric else None
        self._function = judge.function or load_function(reference, folder, fresh=True)
        self._name = judge.name or reference
        version: object = judge.version
        if inspect.isfunction(self._function):
            self._check_signature()
            if version is None:
                version = _own_version(self._function)
        self.version = code_version(self._function) if version in (None, "") else str(version)

    def _check_signature(self) -> None:
        try:
            inspect.signature(self._function, follow_wrapped=False).bind({}, None)
        except TypeError as error:
            raise CalibrantError(
                f"The judge `{self._name}` must take two arguments, the item and the criterion ({error})."
            ) from None

    def identity(self) -> JudgeIdentity:
        return JudgeIdentity(PYTHON + self._name, templates="", method="direct", versions=(self.version,))

    async def rate(self, view: View, questions: Sequence[Question], repeat: int = 0) -> list[Judgment]:
        return await gather(self._judgment(view, question) for question in questions)

    async def _judgment(self, view: View, question: Question) -> Judgment:
        levels = dict(question.anchors) or dict.fromkeys(question.scale.levels, "")
        shown = ShownCriterion(
            question.name, question.text, levels, question.optional, question.evaluation_steps
        )
        try:
            async with self._throttle.slot():
                self._calls += 1
                returned = await call(partial(self._function, _as_item(view), shown), self._seconds)
            return _judgment_of(returned, question)
        except UserCodeError as error:
            return Judgment.failed(f"the judge {error}")


def _as_item(view: View) -> dict[str, Any]:
    """`images` lists every image of the view as a data URL, and the texts refer to them by number."""
    images: list[Any] = images_in("".join(view.values()))
    item = {name: MARKER.sub(lambda one: f"[image {images.index(one[0]) + 1}]", view[name]) for name in view}
    return item | ({"images": [image.data_url() for image in images]} if images else {})


def _own_version(function: object) -> object:
    """`functools.wraps` copies a version to a wrapper, which may well give other scores."""
    version = getattr(function, "version", None)
    inner = getattr(function, "__wrapped__", None)
    return None if version == getattr(inner, "version", None) else version


def _judgment_of(returned: object, question: Question) -> Judgment:
    """From a level or each level's probability, alone or in a pair with a reason."""
    reason = None
    if isinstance(returned, tuple) and len(returned) == 2 and isinstance(returned[1], str):
        returned, reason = returned
    if not isinstance(returned, Mapping):
        score = _score(returned, question)
        if score is None:
            return Judgment("not_applicable", reason=reason, method="direct")
        return Judgment.on_scale(question.scale, score, reason=reason, method="direct")

    chances: dict[Level | None, float] = {}
    for written, chance in returned.items():
        score = _score(written, question, exactly=True)
        if not 0 <= _number(chance) <= 1:
            raise UserCodeError(f"gave {excerpt(repr(chance), 30)} as a probability")
        level = None if score is None else question.scale.nearest(score)
        chances[level] = chances.get(level, 0.0) + _number(chance)
    if abs(sum(chances.values()) - 1) > _ROUNDING:
        raise UserCodeError("gave probabilities that do not sum to 1")
    return replace(question.judgment(chances, "direct"), reason=reason)


def _score(written: object, question: Question, *, exactly: bool = False) -> float | None:
    """None for n/a. A number between two numbered levels is kept, unless a level is needed `exactly`."""
    scale = question.scale
    written = _plain(written)
    if isinstance(written, bool):
        # True would pass for 1, which may be the worst level.
        written = int(written) if set(scale.levels) == {0, 1} else ("yes" if written else "no")
    if (level := scale.level_named(written)) is not None and isinstance(written, str | int):
        return scale.score(level)
    if isinstance(written, str) and written == _NOT_APPLICABLE and question.optional:
        return None
    number = _number(written)
    if scale.numbered and (number in scale.scores if exactly else _within(scale, number)):
        return number
    raise UserCodeError(f"gave {excerpt(repr(written), 30)}, and the levels are {scale}")


def _plain(value: object) -> object:
    """numpy's and torch's single numbers, as Python's."""
    return value.item() if getattr(value, "shape", None) == () and hasattr(value, "item") else value


def _number(value: object) -> float:
    """NaN for what is no number, so that no comparison holds."""
    value = _plain(value)
    return float(value) if isinstance(value, int | float) and abs(value) < 1e12 else math.nan


def _within(scale: Scale, score: float) -> bool:
    low, high = scale.bounds
    return low <= score <= high


class _Guard(Backend):
    """Goes before a package's class, so that its faults are errors and never numbers."""

    _throttle: Throttle
    _calls: int
    _warming: asyncio.Future[None] | None = None

    def __init__(self, judge: Judge, rubric: Rubric, services: Services) -> None:
        try:
            super().__init__(judge, rubric, services)
        except CalibrantError:
            raise
        except Exception as error:
            raise CalibrantError(f"The judge {judge.model} cannot be started: it {raised(error)}") from None
        if not hasattr(self, "_throttle"):
            raise CalibrantError(f"The `__init__` of the judge {judge.model} must call `super().__init__`.")

    async def warm_up(self) -> None:
        """Once, before the first judgment, and again only if it failed."""
        if asyncio.current_task() is self._warming:  # it warms up by rating something
            return
        if self._warming is None or (self._warming.done() and self._warming.exception()):
            self._warming = asyncio.ensure_future(super().warm_up())
        try:
            await asyncio.shield(self._warming)
        except Exception as error:
            raise CalibrantError(f"The judge {self.judge.model} cannot start: it {raised(error)}") from None

    async def rate(self, view: View, questions: Sequence[Question], repeat: int = 0) -> list[Judgment]:
        await self.warm_up()
        try:
            async with self._throttle.slot():
                self._calls += 1
                judgments = await super().rate(_as_item(view), questions, repeat)  # type: ignore[safe-super]
            return [_checked(*pair) for pair in zip(judgments, questions, strict=True)]
        except CalibrantError:
            raise
        except Exception as error:
            return [Judgment.failed(f"the judge {raised(error)}") for _ in questions]


def _checked(judgment: Judgment, question: Question) -> Judgment:
    """Made anew from its level, score and reason, since anything else in it might not agree with them."""
    scale, reason = question.scale, None if judgment.reason is None else str(judgment.reason)
    if judgment.status == "error":
        return Judgment.failed(str(judgment.error))
    if judgment.status == "not_applicable" and question.optional:
        return Judgment("not_applicable", reason=reason, method="direct")
    if judgment.status == "ok" and judgment.level in scale.levels:
        score = _number(judgment.score) if scale.ordered else scale.score(judgment.level)
        if _within(scale, score) and scale.nearest(score) == judgment.level:
            confidence = _number(judgment.confidence) if 0 <= _number(judgment.confidence) <= 1 else None
            return Judgment.on_scale(scale, score, reason=reason, method="direct", confidence=confidence)
    given = judgment.score if judgment.status == "ok" else _NOT_APPLICABLE
    return Judgment.failed(f"the judge gave {excerpt(given, 30)}, and the levels are {scale}")


def plugin_for(prefix: str, taken: Collection[str]) -> type[Backend] | None:
    """The back end that an installed package adds under this name. No other package's is imported."""
    found = {point.value: point for point in entry_points(group=ENTRY_POINTS, name=prefix)}
    if not found:
        return None
    packages = " and ".join(point.dist.name if point.dist else point.value for point in found.values())
    what = f"The back end `{prefix}`, from {packages},"
    if len(found) > 1:
        raise CalibrantError(f"{what} is added more than once. Uninstall all but one of them.")
    if prefix in taken or prefix in load_litellm().provider_list or prefix in load_litellm().model_cost:
        raise CalibrantError(f"{what} has a name that Calibrant or litellm uses. Rename or uninstall it.")
    (point,) = found.values()
    try:
        backend = point.load()
    except (Exception, SystemExit) as error:
        raise CalibrantError(f"{what} cannot be loaded: importing {point.value} {raised(error)}") from None
    if not (isinstance(backend, type) and issubclass(backend, Backend)) or inspect.isabstract(backend):
        raise CalibrantError(f"{what} must be a subclass of `calibrant.Backend` that has `rate`.")
    version = backend.version or code_version(backend)
    return type(backend.__name__, (_Guard, backend, _Outside), {"version": version})
