"""Whether labels are of a run's own outputs, and not of an earlier version's under the same ids.

The labelling page and a sampling plan tie each label to its text with a hash, and such labels are believed
whatever the judge says. Any others are believed unless there is evidence against them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from math import atanh, exp, hypot, sqrt, tanh
from pathlib import Path

import numpy as np
from scipy.special import ndtri

from calibrant._acceptance.decision import MOST_UNSCORED, PASS_RATE_GAP
from calibrant._acceptance.record import Record
from calibrant._answer import Finding
from calibrant._calibration.rated import Rated, has_text, labels_hash
from calibrant._calibration.sampling.plan import load_plan
from calibrant._data.labels.reading import Label, Labels, spell_ids
from calibrant._data.labels.texts import other_outputs
from calibrant._errors import counted, listed
from calibrant._stats.agreement import PassRateGap, share
from calibrant._stats.design import Design, Floats, Mask
from calibrant._stats.figure import ALPHA, Figure

_LEAST_FALL = 0.05  # in a rate of the record. A judge that is asked again changes fewer verdicts than this.
_RELATED = 0.2  # a rank correlation. Two versions' outputs have about this much from their shared inputs.


@dataclass(frozen=True)
class Verdicts:
    """The raters' and the judge's, with a row for each labelled item: 1 for a pass, and NaN for none."""

    said: Floats
    judged: Floats
    said_score: Floats  # these two order the items more finely than the verdicts do
    judged_score: Floats
    design: Design

    def only(self, rows: Mask) -> "Verdicts":
        return Verdicts(*(column[rows] for column in vars(self).values()))

    def fall_from(
        self, recorded: Mapping[str, Figure], pass_rate: float | None, *, same_items: bool
    ) -> tuple[str, float] | None:
        """`tpr` or `tnr` with its value here, if that is further under the record's than chance explains.

        `pass_rate` is the raters' in the record. The margin is Newcombe's, from the two 95% intervals. On
        the very same items, chance plays no part.
        """
        for name, verdict in (("tpr", 1), ("tnr", 0)):
            rows, then = self.said == verdict, recorded[name]
            if not rows.any() or then.value is None or then.low is None:
                continue
            now = share(self.judged[rows] == verdict, self.design[rows])
            assert now.value is not None and now.high is not None
            growth = 1.0
            if pass_rate is not None:
                share_then = pass_rate if verdict else 1 - pass_rate
                growth = max(1.0, _near_threshold(self.design.mean(rows)) / _near_threshold(share_then))
            expected = 1 - growth * (1 - then.value)
            chance = 0.0 if same_items else hypot(growth * (then.value - then.low), now.high - now.value)
            if expected - now.value > max(chance, _LEAST_FALL):
                return name, now.value
        return None

    def kinder_and_unrelated(self) -> bool:
        """Whether the labels pass far more than the judge, with no sign that the two read the same texts.

        A strict judge still orders the items as people do. The wider the gap, the better it must do that.
        """
        if PassRateGap(self.judged, self.said, self.design).ends(ALPHA).high > -PASS_RATE_GAP:
            return False
        if len(self.said) < 4 or not np.ptp(self.said_score) or not np.ptp(self.judged_score):
            return True
        from scipy.stats import spearmanr  # it is slow to import

        correlation = min(0.999, abs(spearmanr(self.said_score, self.judged_score).statistic))
        lower_bound = tanh(atanh(correlation) + ndtri(ALPHA) / sqrt(len(self.said) - 3))  # Fisher's
        return lower_bound < max(_RELATED, self.design.mean(self.said - self.judged) / 2)


def _near_threshold(part: float) -> float:
    """In proportion to how many of the passes, or the failures, are close calls, if they are this `part`.

    A judge errs on close calls, and a smaller part has more of them: by the inverse Mills ratio.
    """
    part = min(0.99, max(0.01, part))
    return exp(-(ndtri(part) ** 2) / 2) / part


def _not_made_for(path: Path, labels: Sequence[Label]) -> Sequence[Label]:
    """Those that may be older than a plan, so that its hashes do not speak for them."""
    plan = load_plan(path)
    if not all(one.text for one in plan.drawn):
        return labels
    if any(one.plan for one in labels):
        return [one for one in labels if one.plan != path.name]
    # Where no row names a plan, only its choice of items shows that the labels followed it.
    ids = {one.id for one in labels}
    asked_for = spell_ids([one.id for one in plan.drawn], ids)
    return () if len(asked_for) == len(ids) < plan.pool_size else labels


class Provenance:
    """Of the labels of the `labelled` items. `record` is that of the run's very judge."""

    def __init__(
        self, labels: Labels, labelled: Sequence[Rated], plan: Path | None, record: Record | None
    ) -> None:
        self._labels, self._labelled, self._record = labels, labelled, record
        # A hash that differs from its item's was refused when the labels were joined.
        unhashed = [one for one in (*labels.labels, *labels.verdicts) if not one.item_hash]
        untied = {one.id for one in (_not_made_for(plan, unhashed) if plan else unhashed)}
        self._untied = {rated.id for rated in labelled if rated.id in untied or not has_text(rated.item)}

    def doubt(self, sample: Sequence[Rated], verdicts: Verdicts) -> Finding | None:
        """The evidence against the labels that no hash ties to their text. `verdicts` are of `sample`."""
        untied = np.array([rated.id in self._untied for rated in sample])
        items = [rated.item for rated in compress(sample, untied) if rated.item]
        others = other_outputs(self._labels.texts, items)
        # Where the app gave no output, the judge has no verdict and a rater had nothing to pass.
        unjudged = compress(sample, untied & np.isnan(verdicts.judged) & (verdicts.said == 1))
        others += [rated.id for rated in unjudged if rated.item and not has_text(rated.item)]
        if len(others) > MOST_UNSCORED * untied.sum():
            name, count = self._labels.name, counted(len(others), "item")
            message = (
                f"In {name}, the labels of {count} are of outputs that this run lacks: {listed(others, 5)}."
            )
            return Finding("labels_of_other_text", message, "hold", name, {"items": len(others)})
        rows = untied & ~np.isnan(verdicts.said + verdicts.judged)
        return self._disagreement(verdicts.only(rows)) if rows.any() else None

    def _disagreement(self, verdicts: Verdicts) -> Finding | None:
        name, record = self._labels.name, self._record
        doubt = "Nothing ties them to this run's text, so they may be of other outputs with the same ids."
        same_labels = record is not None and record.labels.hash == labels_hash(self._labelled)
        if record is not None:
            recorded, pass_rate = record.verdict.figures, record.verdict.pass_rate
            # An alignment's figures come from held-out folds, so they differ a little even on the same items.
            same_items = same_labels and record.alignment is None
            if fall := verdicts.fall_from(recorded, pass_rate, same_items=same_items):
                statistic, now = fall
                verb, then = "pass" if statistic == "tpr" else "fail", recorded[statistic].value
                message = (
                    f"These labels contradict the judge's record: it agrees with {now:.0%} of what they "
                    f"{verb}, against {then:.0%} in calibration. {doubt}"
                )
                values = {"statistic": statistic, "value": now, "recorded": then, "same_labels": same_labels}
                return Finding("labels_contradict_record", message, "hold", name, values)
            if record.decision == "rejected" and not same_labels:
                return None  # other labels showed that this judge disagrees with people as much
        if not verdicts.kinder_and_unrelated():
            return None
        values = {
            "labels": verdicts.design.mean(verdicts.said),
            "judge": verdicts.design.mean(verdicts.judged),
        }
        message = (
            f"These labels pass {values['labels']:.0%} of their items and the judge only "
            f"{values['judge']:.0%}, and they do not follow the judge's scores. {doubt}"
        )
        return Finding("labels_unrelated", message, "hold", name, values)
