"""Whether a judge can be believed on the difference between two runs: its error moves with the outputs."""

from collections.abc import Sequence
from functools import cached_property

from calibrant._answer import Finding, Step, step
from calibrant._commands import option
from calibrant._data.tables.table import Source
from calibrant._release.trust import run_options
from calibrant._results.profile import Profile, shift_from
from calibrant._results.run import Run, heading_of, outputs_moved, profile_of_run


class RunShift:
    """Of two runs that are under one record."""

    def __init__(self, base: Run, new: Run) -> None:
        self._base, self._new, self._known = base, new, heading_of(new).profiles
        self._base_profile, self._new_profile = profile_of_run(base), profile_of_run(new)
        self.shift = shift_from([self._base_profile], self._new_profile)

    @cached_property
    def unchecked(self) -> Run | None:
        """Where the outputs have moved, a run of a kind that the record does not vouch for.

        A calibration on a mix of kinds is like each of them, and does not show that the judge favours none.
        So one of the two must be of a kind that was checked apart.
        """
        if not (self.shift and self.shift.moved):
            return None
        base, new, checked = self._base_profile, self._new_profile, self._known[1:]
        if not (_is_like(new, checked) or (_is_like(new, self._known) and _is_like(base, checked))):
            return self._new
        return None if _is_like(base, self._known) else self._base

    def findings(self, draw: Step | None, *, trust_judge: bool) -> list[Finding]:
        """`draw` is the step that labels pairs, if the runs have any."""
        # Runs of one kind share the judge's error, even a kind that it was not calibrated on.
        if not (self.shift and self.shift.moved):
            return []
        message = f"The new run's outputs differ from the base run's: {self.shift.account}."
        if self.unchecked is None:
            message += " The judge's record shows that it agrees with people on both kinds."
            return [Finding("judge_checked_on_both", message, values=self.shift.to_dict())]
        message += " A judge can favour such a change where people would not."
        if trust_judge:
            message += f" It is taken at its word, because of {option('trust_judge', True)}."
            return [Finding("outputs_moved", message, values=self.shift.to_dict())]
        remedy = draw or outputs_moved(heading_of(self.unchecked), self.shift).remedy
        return [Finding("outputs_moved", message, "hold", None, self.shift.to_dict(), remedy)]

    def extension(self, labels: Source) -> Step | None:
        """The step that spares the next such comparison its labels."""
        if self.unchecked is None or self.unchecked.acceptance != "accepted":
            return None
        text = "Check the judge on the same labels. If it holds, the next run of this kind needs none."
        return step(text, "calibrate", **run_options(self.unchecked), labels=labels)


def _is_like(profile: Profile | None, known: Sequence[Profile]) -> bool:
    shift = shift_from(known, profile)
    return shift is not None and not shift.moved
