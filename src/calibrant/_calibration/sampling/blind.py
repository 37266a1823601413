"""Labels of several systems' outputs, given blind to the system, and the rounds in which they are drawn.

An output goes by a hash of its text. So its id tells a rater nothing, equal outputs share one label, and no
label is ever taken for one of another text. One labels file can serve many comparisons, each with its plan.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from calibrant._answer import Step, warn
from calibrant._calibration.rated import Rated, check_seen, has_text, with_labels
from calibrant._calibration.sampling.plan import (
    DesignName,
    Drawn,
    SamplingPlan,
    criteria_to_ask,
    lacking,
    load_plan,
    save_plan,
)
from calibrant._data.item import Item, as_text
from calibrant._data.labels.reading import Labels, bare_id, read_labels, respelled
from calibrant._data.labels.texts import other_outputs, plain_text, spellings
from calibrant._data.reading import DEFAULT_READING, Reading
from calibrant._data.tables.table import Source
from calibrant._digest import digest
from calibrant._errors import counted, listed
from calibrant._files import has_content
from calibrant._rubric.label_hashes import item_hash
from calibrant._rubric.schema import Rubric
from calibrant._stats.strata import systematic_draw

FIRST_ROUND = 20

_OUTPUT_ID = re.compile(r"o-[0-9a-f]{12}")
_PLAN_NAME = re.compile(r".*\.(compare|rank)-[0-9a-f]{8}\.plan\.json")


def output_id(rubric: Rubric, item: Item) -> str:
    """The same for any two items that raters cannot tell apart."""
    if not has_text(item):
        return "o-" + digest(item.id, 12)
    calls = [as_text(item.fields[name]) for name in ("tool_calls", "tool_log") if name in item.fields]
    return "o-" + digest([*sorted(_hashes(rubric, item)), *calls], 12)


def _hashes(rubric: Rubric, item: Item) -> set[str]:
    with_more = [criterion for criterion in criteria_to_ask(rubric) if criterion.named_fields]
    return {item_hash(item, criterion) for criterion in (None, *with_more)}


class Blind:
    """Sets of outputs, such as pairs, with their labels and their plan. A set is drawn as a whole.

    Attributes:
        sets: For each set's key, the ids of its outputs.
        labels: Those that the source holds for these outputs, under their ids. None where it is not begun.
        rated: The sets whose outputs are all labelled.
    """

    def __init__(
        self,
        rubric: Rubric,
        design: DesignName,
        sets: Mapping[str, Sequence[Item]],
        source: Source,
        reading: Reading = DEFAULT_READING,
    ) -> None:
        self._rubric, self.design, self._source, self._reading = rubric, design, source, reading
        self.sets = {key: [output_id(rubric, item) for item in items] for key, items in sets.items()}
        self._items: dict[str, Item] = {}
        self._by_own_id: defaultdict[str, set[str]] = defaultdict(set)
        for key, items in sets.items():
            for id, item in zip(self.sets[key], items, strict=True):
                self._items[id] = replace(item, id=id, group=None)
                self._by_own_id[bare_id(item.id)].add(id)
        # It is the same whichever run comes first, and so is all that follows from it.
        self.pool = digest({key: sorted(ids) for key, ids in self.sets.items()})
        self.read()

    def read(self) -> None:
        """Take up the labels and the plan as they are now."""
        file = Path(self._source) if isinstance(self._source, str | os.PathLike) else None
        self.own_ids: dict[str, str] = {}  # the outputs that have rows under an id of their own, and that id
        self.labels = None if file and not has_content(file) else self._read_labels()

        ending = f".{self.design}-{self.pool[:8]}.plan.json"
        file = file or Path("labels")
        # A filled sheet, or a file that was renamed, names its plan in its rows.
        names = [file.stem + ending, *(self.labels.plans if self.labels else ())]
        paths = [file.with_name(Path(name).name) for name in names if name.endswith(ending)]
        self.path = next(filter(Path.is_file, paths), paths[0])
        self.reload()

        outputs = [Rated(id, item=item) for id, item in self._items.items()]
        outputs = with_labels(self._rubric, outputs, self.labels) if self.labels else outputs
        self._outputs = {rated.id: rated for rated in outputs}
        # Where the app gave no output, there is nothing to label.
        outputs = [rated for rated in outputs if has_text(rated.item)]
        self._lacking = set(lacking(self._rubric, outputs, in_full=self.design == "compare"))
        self.rated = {key: self.items(ids) for key, ids in self.sets.items() if self._lacking.isdisjoint(ids)}

    def reload(self) -> SamplingPlan | None:
        """Take up any rounds that another program has saved."""
        self.plan = load_plan(self.path) if self.path.exists() else None
        return self.plan

    @property
    def rounds(self) -> list[tuple[Drawn, ...]]:
        """The whole ones. No other counts, since what a rater skips may be just what fails."""
        rounds = self.plan.rounds if self.plan else ()
        return list(takewhile(lambda drawn: all(one.id in self.rated for one in drawn), rounds))

    @property
    def waiting(self) -> list[str]:
        """The outputs that lack labels, in the first round that is not whole."""
        unfinished = self.plan.rounds[len(self.rounds) :] if self.plan else ()
        return [id for id in self.asked(unfinished[0]) if id in self._lacking] if unfinished else []

    @property
    def can_go_on(self) -> bool:
        """Whether there is still something to label, in this round or in another."""
        if len(self.rated) == len(self.sets):
            return False
        return self.plan is None or len(self.rounds) < self.plan.looks

    def asked(self, drawn: Iterable[Drawn]) -> list[str]:
        """The outputs to put to raters. Those of a set stand together, in an order that tells nothing."""
        ids = dict.fromkeys(id for one in drawn for id in sorted(self.sets[one.id]))
        known = self.own_ids.keys() - self._lacking
        return [id for id in ids if id not in known and has_text(self._items[id])]

    def items(self, ids: Iterable[str]) -> list[Rated]:
        return [self._outputs[id] for id in ids]

    def _read_labels(self) -> Labels:
        untied = []

        def id_of(id: str, cells: Mapping[str, Any]) -> str:
            id = bare_id(id)
            if _OUTPUT_ID.fullmatch(id):
                return id
            found = self._output_in(id, cells)
            if found and self.own_ids.setdefault(found, id) == id:  # of two copies, the first counts
                return found
            if id in self._by_own_id and not found:
                untied.append(id)
            return f"{id} {digest(list(cells.items()))}"  # two such rows are not two labels of one item

        given = read_labels(self._source, self._rubric.scales, self._reading, id_of=id_of)
        stale = other_outputs(given.texts, [self._items[id] for id in self.own_ids])
        if ids := dict.fromkeys([*untied, *(self.own_ids[id] for id in stale)]):
            message = (
                f"{given.name}: left out labels for {counted(len(ids), 'id')} ({listed(ids, 3)}), which are "
                "not shown to be of these outputs. Where runs share an id, a row needs the `output` that was "
                "labelled, or its `item_hash`."
            )
            warn("labels_of_other_text", message, given.name)
        labels = respelled(given, self._items.keys() - stale)
        check_seen(self._rubric, labels, self._items)
        return labels

    def _output_in(self, id: str, cells: Mapping[str, Any]) -> str | None:
        """The one output that a row under an item's own id can be of."""
        found = list(self._by_own_id.get(id, ()))
        if seen := cells.get("item_hash"):
            found = [one for one in found if seen in _hashes(self._rubric, self._items[one])]
        elif len(found) > 1:
            texts = set(map(plain_text, cells.values()))
            found = [one for one in found if texts & spellings(self._items[one], "output")]
        return found[0] if len(found) == 1 else None


def with_round(
    plan: SamplingPlan | None,
    design: DesignName,
    pool: str,
    sets: Mapping[str, Sequence[str]],
    rates: Mapping[str, float],
    n: int | None,
    seed: int | None,
) -> SamplingPlan:
    """The plan with one more round of `sets`, drawn by these rates. A set with no rate has 1."""
    plan = plan or SamplingPlan.begin(design, seed or 0, pool, len(sets), n or FIRST_ROUND)
    # Any change to an output gives a new order. Else mending just the items that were shown would pass.
    taken = {one.id for one in plan.drawn}
    left = sorted(sets.keys() - taken, key=lambda key: (rates.get(key, 1.0), digest([plan.seed, pool, key])))
    start = int(digest([plan.seed, pool, len(taken)], 8), 16) / 16**8
    size = min(n or _next_size(plan), len(left))
    picked, chances = systematic_draw(np.array([rates.get(key, 1.0) for key in left]), size, start)
    drawn = [
        Drawn(left[row], chance=float(f"{chance:.6g}"), text=" ".join(sorted(sets[left[row]])))
        for row, chance in zip(picked, chances, strict=True)
    ]
    drawn.sort(key=lambda one: digest([plan.seed, "order", one.id]))  # so that it hides the rates
    return replace(plan, rounds=(*plan.rounds, tuple(drawn)))


def _next_size(plan: SamplingPlan) -> int:
    """Later rounds grow, so that the last look has enough labels to tell two equal systems for equal."""
    if not plan.rounds:
        return FIRST_ROUND
    first = len(plan.rounds[0])
    return max(first, len(plan.drawn) // 2 // first * first)


@dataclass(frozen=True)
class Contest:
    """What `sample` and the labelling page need of a command that sets systems against each other."""

    blind: Blind
    wanted: Callable[[], Mapping[str, float] | None]  # the sets' drawing rates, or None once it is settled
    then: Step  # the command that reads the labels
    size: int | None = None  # of a round
    seed: int | None = None

    def go_on(self) -> list[str]:
        """The outputs to label next, for which it draws a round if need be. There are none at the end."""
        blind = self.blind
        blind.read()
        while blind.can_go_on and not blind.waiting and (rates := self.wanted()) is not None:
            blind.plan = with_round(
                blind.plan, blind.design, blind.pool, blind.sets, rates, self.size, self.seed
            )
            save_plan(blind.path, blind.plan)
        return blind.waiting


def drawn_blind(rubric: Rubric, source: Source, given: Labels, items: Iterable[Item]) -> Labels | None:
    """The labels that a comparison's whole rounds have for these items, under the items' own ids.

    They are a simple random sample of the outputs that differed. None where the labels are ordinary ones.
    """
    folder = Path(source).parent if isinstance(source, str | os.PathLike) else Path()
    names = [Path(name).name for name in given.plans if _PLAN_NAME.fullmatch(name)]
    if not names:
        return None
    by_id = {item.id: item for item in items}
    own_ids: dict[str, str] = {}
    for plan in (load_plan(folder / name) for name in names):
        for drawn in plan.rounds if plan.design == "compare" else ():
            ids = {output_id(rubric, by_id[one.id]): one for one in drawn if one.id in by_id}
            ids = {id: one for id, one in ids.items() if id in (one.text or "")}
            outputs = [Rated(id, item=by_id[one.id]) for id, one in ids.items() if has_text(by_id[one.id])]
            if lacking(rubric, with_labels(rubric, outputs, given)):
                break
            own_ids |= {id: one.id for id, one in ids.items()}
    kept = respelled(given, own_ids)
    return Labels(
        given.name,
        tuple(replace(one, id=own_ids[one.id], plan=None) for one in kept.labels),
        tuple(replace(one, id=own_ids[one.id], plan=None) for one in kept.verdicts),
        ids=tuple(own_ids.values()),
    )
