"""Figures as text, the same in every kind of report."""

from collections.abc import Mapping

from calibrant._errors import counted
from calibrant._models.usage import Usage
from calibrant._rubric.schema import Criterion
from calibrant._stats.figure import Figure


def number(value: float | None, spec: str = ".2f") -> str:
    """Never `-0.00`. A finding may rest on a difference's sign, so a small one gets up to two more digits."""
    if value is None:
        return "undefined"
    if spec.startswith("+."):
        for digits in range(int(spec[2]), int(spec[2]) + 3):
            if (text := format(value, f"+.{digits}{spec[-1]}")).strip("+-0.%"):
                return text
    return format(value, spec if "z" in spec else spec.replace(".", "z."))


def with_interval(figure: Figure, spec: str = ".2f") -> str:
    """`0.52 [0.44, 0.60]`. Use `.1%` for a rate, and `+.2f` for a difference."""
    value = number(figure.value, spec)
    if figure.low is None or figure.high is None:
        return value
    return f"{value} [{number(figure.low, spec)}, {number(figure.high, spec)}]"


def in_points(figure: Figure) -> Figure:
    return scaled(figure, 100)


def scaled(figure: Figure, factor: float) -> Figure:
    ends = (figure.value, figure.low, figure.high)
    value, low, high = (None if end is None else factor * end for end in ends)
    return Figure(value, low, high, figure.note)


def stored_figure(entry: object) -> Figure | None:
    """A metric's figure for a whole run, such as corpus BLEU, as a results file holds it."""
    if isinstance(entry, Mapping) and {"value", "low", "high"} <= entry.keys():
        return Figure(entry["value"], entry["low"], entry["high"])
    return None


def class_mean(criterion: Criterion) -> str:
    if criterion.good:
        return f"The mean is the share that is {' or '.join(criterion.good)}."
    return f"The mean is the share that matches `{criterion.expect}`."


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    if cost >= 0.1 or cost == 0:
        return f"${cost:,.2f}"
    if cost >= 0.0001:
        return f"${cost:.4f}"
    return "under $0.0001"


def usage_line(usage: Usage) -> str:
    reused = ""
    if usage.cached_input_tokens:
        reused = f" ({usage.cached_input_tokens:,} cached by the provider)"
    return (
        f"{counted(usage.calls, 'call')}, {usage.cached:,} from the cache; {usage.input_tokens:,} tokens in"
        f"{reused} and {usage.output_tokens:,} out{_escalation(usage)}; cost {dollars(usage.cost)}"
    )


def _escalation(usage: Usage) -> str:
    if usage.escalated is None:
        return ""
    sent_on, saved = f"; {usage.escalated:.0%} sent on", usage.escalation_saved
    if saved is None or abs(saved) < 0.0001:
        return sent_on
    than = "less" if saved > 0 else "more"
    return f"{sent_on}, for about {dollars(abs(saved))} {than} than the second judge alone"
