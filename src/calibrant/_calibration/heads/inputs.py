"""What one criterion's heads read, for its training rows and for any labelled item."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from calibrant._acceptance.alignment import Curve, Head
from calibrant._calibration.consensus import LabelledRow
from calibrant._calibration.curves import pooled_values
from calibrant._calibration.fitting import Training
from calibrant._calibration.heads.learning import Learnt, on_features, on_states
from calibrant._calibration.heads.states import States
from calibrant._calibration.rated import Rated
from calibrant._results.judgment import Judgment
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._scoring.heads import Features, by_features, by_head, joined_states, text_hash
from calibrant._stats.design import Floats, Ints

_MOST_STATES = 4  # for one head: its own and the next criteria's. It bounds the size of the file.


class HeadInputs(ABC):
    texts: Sequence[str] = ()  # a hash for each training row, where a head could learn it by heart

    @abstractmethod
    def learn(self, rows: Ints, block: Ints, aligned: Curve) -> Learnt:
        """A head from these training rows. `aligned` is what `--align` makes of them."""

    @abstractmethod
    def judgment(self, rated: Rated, head: Head) -> Judgment:
        """As `score` would give it."""


class FromFeatures(HeadInputs):
    def __init__(self, criterion: Criterion, training: Training, features: Mapping[str, Features]) -> None:
        """`features` are by id."""
        self._criterion, self._training, self._features = criterion, training, features
        known = [features[row.rated.id].at(criterion, _step_of(criterion, row)) for row in training.rows]
        self._names = sorted(set[str]().union(*known))
        self._table = np.empty((len(known), len(self._names)))
        for row, values in enumerate(known):
            self._table[row] = [values.get(name, np.nan) for name in self._names]

    def learn(self, rows: Ints, block: Ints, aligned: Curve) -> Learnt:
        own = pooled_values(self._training.values[rows], aligned.weights)
        targets = self._training.targets[rows]
        return on_features(own, self._table[rows], self._names, aligned.weights, targets, block)

    def judgment(self, rated: Rated, head: Head) -> Judgment:
        return by_features(self._criterion, self._features[rated.id], head)


class FromStates(HeadInputs):
    """The model reads the other criteria anyway, and their states show it the item from other sides."""

    def __init__(self, rubric: Rubric, criterion: Criterion, training: Training, states: States) -> None:
        self._criterion, self._targets, self._readings = criterion, training.targets, states.readings
        alike = [other.name for other in rubric.criteria if other.scale and other.each == criterion.each]
        own = alike.index(criterion.name)
        self._names = (alike[own:] + alike[:own])[:_MOST_STATES]
        rows = [states.readings[row.rated.id, _step_of(criterion, row)] for row in training.rows]
        self.texts = [text_hash(readings, self._names) for readings in rows]
        self._layers = {}
        for layer in states.layers:
            self._layers[layer] = np.array([joined_states(readings, self._names, layer) for readings in rows])

    def learn(self, rows: Ints, block: Ints, aligned: Curve) -> Learnt:
        layers = {layer: states[rows] for layer, states in self._layers.items()}
        return on_states(layers, self._names[1:], self._targets[rows], block)

    def judgment(self, rated: Rated, head: Head) -> Judgment:
        def inputs(members: Sequence[Judgment], step: int | None) -> Floats:
            return joined_states(self._readings[rated.id, step], self._names, str(head.layer))

        return by_head(self._criterion, rated.judgments[self._criterion.name], head, inputs)


def _step_of(criterion: Criterion, row: LabelledRow) -> int | None:
    """A label of a whole trajectory is of its worst step."""
    if row.step is not None:
        return row.step
    values: dict[int, list[float]] = {}
    for member in row.rated.judgments[criterion.name]:
        for number, step in enumerate(member.steps, 1):
            if step.value is not None:
                values.setdefault(number, []).append(step.value)
    return min(values, key=lambda number: fmean(values[number]), default=None)
