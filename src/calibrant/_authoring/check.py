"""`check`: what a run would do, found out without a call."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

from calibrant._answer import Answer, Finding, collecting, step, warn
from calibrant._authoring.lint import lint
from calibrant._calibration.forecast import LabelsNeeded, labels_needed
from calibrant._commands import Command, option
from calibrant._data.cells import without
from calibrant._data.fields import restore_item
from calibrant._data.item import IMAGES_COLUMN, JUDGED_FIELDS, Item
from calibrant._data.items import Items, read_items
from calibrant._data.reading import Reading, ReadingOptions
from calibrant._data.tables.table import Source
from calibrant._digest import digest
from calibrant._errors import CalibrantError, counted
from calibrant._json import Hidden, Omittable, Warned
from calibrant._judge.backend import Backend
from calibrant._judge.cascade import Cascade
from calibrant._judge.hosted.backend import HostedBackend
from calibrant._judge.hosted.decisions import DecisionBackend
from calibrant._judge.settings import DECISIONS, UNNAMED, Judge, judge_options, price_of
from calibrant._models.hosted.prices import cost_of, likely_input_tokens
from calibrant._models.usage import Usage
from calibrant._rubric.schema import Criterion, Rubric, RubricSource, needs_judge
from calibrant._rubric.views import applies, excess_of, has_field, subjects_of
from calibrant._runtime.loop import wait_for
from calibrant._scoring.fields import ItemSet, check_images
from calibrant._scoring.plan import Plan
from calibrant._scoring.session import Execution, JudgeSource, Session, as_judges, open_session

_OUTPUT_TOKENS_A_JUDGMENT = 60
_SENT_ON = 0.3  # the share of a cascade's judgments that is assumed


@dataclass(frozen=True)
class Way:
    """One way to judge the items, with an empty cache."""

    way: str  # `chat`, `decisions`, `local` or `cascade`
    judge: str
    calls: int
    cost: float | None


@dataclass(frozen=True, kw_only=True, repr=False)
class Check(Warned):
    """What `check` found. All that concerns the items is None or empty where none were given."""

    rubric: str
    criteria: tuple[str, ...]
    labels_needed: LabelsNeeded
    prompts: Hidden[tuple[str, ...]] = ()  # those of the first item that has any
    items: int | None = None
    format: str | None = None
    taken: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # field -> `from` and an `example`
    fields: Mapping[str, int] = field(default_factory=dict)  # field or column -> how many items have it
    uses: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # criterion -> the fields that it reads
    # With an empty cache. Tokens and cost are rough, and leave out a model's reasoning.
    calls: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    ways: Omittable[tuple[Way, ...]] = ()  # where the judges that were named can be used in several
    answer: Hidden[Answer] = field(default_factory=Answer)


@collecting()
def check(
    rubric: RubricSource,
    data: Source | None = None,
    *,
    judge: JudgeSource = None,
    allow_code: bool = False,
    **options: Unpack[ReadingOptions],
) -> Check:
    """Validate a rubric, and with `data` say what scoring it would take. The arguments are those of `score`.

    A mistake raises `CalibrantError`. What is valid and still doubtful is among the result's `findings`.
    """
    reading, judges = Reading(**options), as_judges(judge)
    asked = {"rubric": rubric, "data": data, **judge_options(judges), "allow_code": allow_code, **options}
    rubric = Rubric.load(rubric)
    items = None if data is None else read_items(data, reading)
    if not (rubric.judge and rubric.judge.model):
        if needs_judge(rubric) and not all(one.model for one in judges):
            asked["judge"] = "MODEL"
        judges = [one if one.model else replace(one, model=UNNAMED) for one in judges]
    checked = wait_for(_look_ahead(rubric, items, judges, Execution(cache=False, allow_code=allow_code)))

    criteria = counted(len(rubric.criteria), "criterion", "criteria")
    advice = "Score the items."
    if asked["judge"] == "MODEL":
        advice += " MODEL is any litellm model, or `local`, which needs the `local` extra and no key."
    answer = Answer.of(
        [*lint(rubric), *_advice(rubric, checked)],
        headline=f"{rubric.name} is valid: {criteria}, passing at {rubric.threshold:g}.",
        asked=Command("check", asked),
        then=step(advice, "score", out="results.jsonl"),
    )
    return replace(checked, answer=answer)


def _advice(rubric: Rubric, checked: Check) -> Iterator[Finding]:
    needed = checked.labels_needed
    if needed.in_rounds:
        low, high = needed.in_rounds
        count = f"{low:,}" if low == high else f"{low:,} to {high:,}"
        message = (
            f"To accept a judge will take labels for about {count} items, in rounds of {needed.round_size} "
            f"({option('n')}): the stronger the judge, the fewer. {needed.assumption}"
        )
        yield Finding("labels_needed", message, values={"low": low, "high": high})
    if checked.calls and checked.cost is None:
        yield Finding("price_unknown", f"To learn the cost, name a {option('judge')} whose price is known.")
    if any(way.way == "cascade" for way in checked.ways):
        message = (
            f"The cascade is priced as if {_SENT_ON:.0%} were sent on. Calibrating finds the true share."
        )
        yield Finding("escalation_assumed", message, values={"escalated": _SENT_ON})
    if checked.calls and any(criterion.claims for criterion in rubric.criteria):
        yield Finding("calls_may_be_more", "An output with over ten claims takes more calls than these.")
    if checked.items and any(criterion.metric == "embedding_cosine" for criterion in rubric.criteria):
        message = "With a hosted model, `embedding_cosine` makes a paid call for each item, beside these."
        yield Finding("calls_may_be_more", message)


async def _look_ahead(
    rubric: Rubric, items: Items | None, judges: list[Judge], execution: Execution
) -> Check:
    names = tuple(criterion.name for criterion in rubric.criteria)
    checked = Check(rubric=rubric.name, criteria=names, labels_needed=labels_needed(rubric))
    async with open_session(rubric, judges, execution) as session:
        if items is None:
            return replace(checked, prompts=_first_prompts(session, [_placeholder(rubric)]))
        uses = session.plan.fields(items)
        await check_images(rubric, items, session.judges)
        _warn_of_errors(session.plan, items)
        checked = replace(
            checked,
            prompts=_first_prompts(session, items or [_placeholder(rubric)]),
            items=len(items),
            format=items.format,
            taken={name: {"from": one.origin, "example": one.example} for name, one in items.taken.items()},
            fields=without(items.counts, IMAGES_COLUMN),
            uses=uses,
        )
        return await _priced(checked, session, items)


async def _priced(checked: Check, session: Session, items: Items) -> Check:
    members = list(session.judges)
    cascade = next((one for one in members if isinstance(one, Cascade)), None)
    if cascade:
        members = [cascade.first, cascade.second]
    if any(type(backend).prompts is Backend.prompts for backend in members):
        return checked  # a judge of the user's own does not show what it will send
    alone = [await _forecast(session.plan, backend, items) for backend in members]
    usage = sum(alone, Usage())
    ways = list(map(_way, members, alone))
    if cascade:
        together = sum(criterion.judged for criterion in session.plan.rubric.criteria)
        share = 1 - (1 - _SENT_ON) ** together if cascade.asks_second_together else _SENT_ON
        usage = alone[0] + _part_of(alone[1], share)
        ways.append(Way("cascade", cascade.identity().model, usage.calls, usage.cost))
    elif len(members) == 1 and (other := await _by_decisions(session)):
        ways.append(_way(other, await _forecast(session.plan, other, items)))
    else:
        ways = []
    checked = replace(checked, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
    return replace(checked, calls=usage.calls, cost=usage.cost, ways=tuple(ways))


def _way(backend: Backend, usage: Usage) -> Way:
    way = "chat" if backend.writes_text else DECISIONS if isinstance(backend, DecisionBackend) else "local"
    return Way(way, backend.identity().model, usage.calls, usage.cost)


def _part_of(usage: Usage, share: float) -> Usage:
    return Usage(
        calls=round(share * usage.calls),
        input_tokens=round(share * usage.input_tokens),
        output_tokens=round(share * usage.output_tokens),
        cost=usage.cost and share * usage.cost,
    )


async def _by_decisions(session: Session) -> Backend | None:
    """The run's chat model by the decisions route, if it offers that and the rubric suits it."""
    (chat,) = session.judges
    if isinstance(chat, HostedBackend) and chat.judge.model != UNNAMED:
        with suppress(CalibrantError):
            if (await chat.model.pricing()).info.decides:
                judge = Judge(chat.judge.model, method=DECISIONS)
                return DecisionBackend(judge, session.plan.rubric, session.services)
    return None


def _first_prompts(session: Session, items: ItemSet) -> tuple[str, ...]:
    """Every judge's prompts for the first item that has any."""
    for item in items if session.judges else ():
        if prompts := [prompt for judge in session.judges for prompt in session.plan.prompts(item, judge)]:
            return tuple(prompts)
    return ()


def _warn_of_errors(plan: Plan, items: Items) -> None:
    lacking = Counter[tuple[str, str]]()
    for item in items:
        for criterion in plan.rubric.criteria:
            if criterion.each and (excess := excess_of(subjects_of(item, [criterion]))):
                message = f"{criterion.name} will be in error on {item.id}: {excess}."
                warn("too_many_steps", message, criterion.name, id=item.id)
            if criterion.each or not applies(criterion, item.get):
                continue
            for name in plan.fields_of(criterion, has_field(item)):
                if name in item.problems or item.get(name) is None:
                    lacking[criterion.name, name] += 1
    for (subject, name), count in lacking.items():
        message = f"{subject} will be in error on {counted(count, 'item')} with no usable `{name}`."
        warn("field_missing", message, subject, field=name, items=count)


async def _forecast(plan: Plan, backend: Backend, items: Items) -> Usage:
    """One judge's part of a run, reckoned from its prompts. One that repeats is answered by the cache."""
    judge, sizes = backend.judge, {}
    for item in items:
        for prompt in plan.prompts(item, backend):
            sizes[digest(prompt)] = likely_input_tokens([prompt], str(judge.model))
    judgments = calls = len(sizes)
    if judge.calls == "per-item":
        judgments = max(calls, sum(criterion.judged for criterion in plan.rubric.criteria) * len(items))
    tokens_in = sum(sizes.values())
    tokens_out = judgments * _OUTPUT_TOKENS_A_JUDGMENT * (judge.samples or 1) if backend.writes_text else 0
    # With no model named, litellm is not imported only to say that it knows no price.
    price = price_of(judge) if judge.model == UNNAMED else await backend.price()
    cost = None if price is None else cost_of(price, tokens_in, tokens_out)
    return Usage(calls, input_tokens=tokens_in, output_tokens=tokens_out, cost=cost)


def _placeholder(rubric: Rubric) -> Item:
    """An item that has every field that the rubric names, and meets its conditions as far as one can."""
    row: dict[str, Any] = {"input": "(input)", "output": "(output)"}
    # Where conditions conflict, the earlier criterion's is met.
    for criterion in reversed(rubric.criteria):
        row.update(_placeholder_fields(criterion))
    for criterion in rubric.criteria:
        if criterion.checklist:
            row[criterion.checklist] = ["(an entry of the checklist)"]
    if "messages" in row:
        row["messages"] = [
            {"role": "user", "content": "(input)"},
            {"role": "assistant", "content": "(output)"},
        ]
    row["steps"] = [{name: row[name] for name in JUDGED_FIELDS if name in row and name != "messages"}]
    return restore_item("1", row, {}, None)


def _placeholder_fields(criterion: Criterion) -> dict[str, Any]:
    """A stand-in for each field that a criterion reads, and values that meet its `when`."""
    names = [*(criterion.uses or ()), criterion.claims]
    if isinstance(criterion.when, str):
        names.append(criterion.when)
    fields: dict[str, Any] = {name: f"({name})" for name in names if name}
    if criterion.expect:
        fields[criterion.expect] = next(iter(criterion.anchors))
    if isinstance(criterion.when, dict):
        for name, wanted in criterion.when.items():
            fields[name] = wanted[0] if isinstance(wanted, tuple) else wanted
    return fields
