"""What one criterion's heads read, for its training rows and for any labelled item."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from calibrant._acceptance.alignment import Curve, Head
from calibrant._calibration.curves import pooled_values
from calibrant._calibration.fitting import Training
from calibrant._calibration.heads.learning import Learnt, on_features, on_states
from calibrant._calibration.heads.states import Place, States
from calibrant._calibration.matching import LabelledRow
from calibrant._calibration.rated import Rated
from calibrant._results.judgment import Judgment
from calibrant._rubric.schema import Criterion
from calibrant._scoring.features import Features
from calibrant._scoring.heads import by_features, by_head
from calibrant._stats.design import Ints


class Inputs(ABC):
    texts: Sequence[str] = ()  # a hash for each training row, where a head could learn it by heart

    @abstractmethod
    def learn(self, rows: Ints, block: Ints, aligned: Curve) -> Learnt:
        """A head from these training rows. `aligned` is what `--align` makes of them."""

    @abstractmethod
    def judgment(self, rated: Rated, head: Head) -> Judgment:
        """As `score` would give it."""


class FromFeatures(Inputs):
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


class FromStates(Inputs):
    def __init__(self, criterion: Criterion, training: Training, states: States) -> None:
        self._criterion, self._targets, self._states = criterion, training.targets, states.states
        places = [Place(criterion.name, row.rated.id, _step_of(criterion, row)) for row in training.rows]
        self.texts = [states.texts[place] for place in places]
        self._layers = {}
        for layer in states.layers:
            self._layers[layer] = np.array([self._states[place].layers[layer] for place in places], float)

    def learn(self, rows: Ints, block: Ints, aligned: Curve) -> Learnt:
        layers = {layer: states[rows] for layer, states in self._layers.items()}
        return on_states(layers, self._targets[rows], block)

    def judgment(self, rated: Rated, head: Head) -> Judgment:
        name, layer = self._criterion.name, str(head.layer)
        return by_head(
            self._criterion,
            rated.judgments[name],
            head,
            lambda _, step: self._states[Place(name, rated.id, step)].layers[layer],
        )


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
