"""What a run asked of its judge."""

from dataclasses import dataclass

from calibrant._json import Model, Omittable


@dataclass(frozen=True)
class Usage(Model):
    calls: int = 0  # answered by the model in this run
    cached: int = 0  # answered by the cache, or by an identical call in the same run
    input_tokens: int = 0
    output_tokens: int = 0
    cached_input_tokens: int = 0  # of the input tokens, those that the provider had cached
    cost: float | None = 0.0  # dollars; None where the price is unknown
    saved: Omittable[float | None] = None  # what the cached answers cost when they were made, if it is known
    # Of a cascade: its judgments, the share of them that was sent on, and about how many dollars less they
    # cost than from the second judge alone.
    cascaded: Omittable[int | None] = None
    escalated: Omittable[float | None] = None
    escalation_saved: Omittable[float | None] = None

    def __add__(self, other: "Usage") -> "Usage":
        cascades = [part for part in (self, other) if part.cascaded]
        cascaded = sum(part.cascaded or 0 for part in cascades)
        savings = [part.escalation_saved for part in cascades if part.escalation_saved is not None]
        sent_on = sum((part.cascaded or 0) * (part.escalated or 0) for part in cascades)
        return Usage(
            self.calls + other.calls,
            self.cached + other.cached,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_input_tokens + other.cached_input_tokens,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
            None if self._saved is None or other._saved is None else self._saved + other._saved,
            cascaded or None,
            sent_on / cascaded if cascaded else None,
            sum(savings) if savings and len(savings) == len(cascades) else None,
        )

    @property
    def _saved(self) -> float | None:
        return self.saved if self.cached else 0.0

    @property
    def full_cost(self) -> float | None:
        """With an empty cache. Cached answers of unknown cost are taken to be like the others."""
        if self.cost is None:
            return None
        if self._saved is not None:
            return self.cost + self._saved
        return self.cost * (1 + self.cached / self.calls) if self.calls else None
