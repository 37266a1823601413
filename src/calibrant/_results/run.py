"""A run: every item's result, with the rubric and the judge that produced them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from calibrant._files import StrPath
from calibrant._results.file import Heading, ResultStore, decode, read_results, write_results
from calibrant._results.judgment import Result
from calibrant._results.summary import Summary, summarise
from calibrant._rubric.schema import Rubric

if TYPE_CHECKING:
    import pandas as pd


class Run:
    """The results of scoring, in input order. Iterate over it for each item's result."""

    def __init__(self, heading: Heading, store: ResultStore) -> None:
        self._heading, self._store = heading, store
        self._summaries: dict[tuple[str, ...], Summary] = {}

    @classmethod
    def load(cls, path: StrPath) -> "Run":
        """Read a results file."""
        return cls(*read_results(path))

    def save(self, path: StrPath) -> None:
        """Write a results file. It appears whole or not at all."""
        write_results(path, self._heading, self._store)

    @property
    def rubric(self) -> Rubric:
        return self._heading.rubric

    @property
    def acceptance(self) -> str:
        """`accepted`, `rejected`, `inconclusive`, `stale` or `none`, as it stood when the run was made."""
        return self._heading.acceptance.status

    def __len__(self) -> int:
        return len(self._store)

    def __iter__(self) -> Iterator[Result]:
        return iter(self._store)

    def __repr__(self) -> str:
        figures = summary_of(self)
        return (
            f"<Run of {self.rubric.name}: {figures.passed} pass, {figures.failed} fail, "
            f"{figures.undetermined} undetermined; acceptance {self.acceptance}>"
        )

    def to_dict(self, by: str | Sequence[str] = ()) -> dict[str, Any]:
        """The summary, as `calibrant score --json` prints it. `by` names columns to slice by."""
        heading = self._heading
        figures = summary_of(self, by).to_dict()
        for name, corpus in heading.corpus.items():
            figures["criteria"][name]["corpus"] = corpus
        return {
            "rubric": self.rubric.name,
            **figures,
            **heading.usage.to_dict(),
            "acceptance": self.acceptance,
            "acceptance_changes": list(heading.acceptance.changes),
            "acceptance_warnings": list(heading.acceptance.warnings),
            "signature": heading.signature.to_dict(),
            "record": heading.acceptance.record,
            "missing": heading.missing,
            "sample": heading.sample.to_dict() if heading.sample else None,
        }

    def to_frame(self) -> "pd.DataFrame":
        """One row for each item: `id`, `verdict`, `overall`, and for each criterion its score under its own
        name, with `NAME.level`, `NAME.status`, `NAME.reason` and `NAME.error`."""
        import pandas as pd

        return pd.DataFrame(flat_row(result) for result in self)


RunSource = Run | StrPath


def as_run(source: RunSource, rubric: Rubric | None = None) -> Run:
    """`rubric` stands in for a file whose line that describes the run was filtered out."""
    return source if isinstance(source, Run) else Run(*read_results(source, rubric))


def run_of(heading: Heading, results: Iterable[Result]) -> Run:
    store = ResultStore()
    for result in results:
        store.append(result)
    return Run(heading, store)


def heading_of(run: Run) -> Heading:
    return run._heading


def store_of(run: Run) -> ResultStore:
    return run._store


def lacks_raw_scores(run: Run) -> bool:
    """Whether heads on hidden states gave some of its scores, in place of the judge's own answer."""
    if run._heading.signature.verdict.alignment is None:
        return False
    return any(judgment.from_states for result in run for judgment in result.criteria.values())


def results_at(run: Run, rows: Collection[int]) -> Iterator[Result]:
    """In the run's order. The others are not parsed."""
    wanted = set(rows)
    for row, line in enumerate(run._store.lines()):
        if row in wanted:
            yield decode(line)


def summary_of(run: Run, by: str | Sequence[str] = ()) -> Summary:
    columns = (by,) if isinstance(by, str) else tuple(by)
    if columns not in run._summaries:
        run._summaries[columns] = summarise(run.rubric, run, columns)
    return run._summaries[columns]


def flat_row(result: Result) -> dict[str, Any]:
    row: dict[str, Any] = {"id": result.id, "verdict": result.verdict, "overall": result.overall}
    for name, judgment in result.criteria.items():
        row[name] = judgment.score
        row |= {f"{name}.{key}": getattr(judgment, key) for key in ("level", "status", "reason", "error")}
    return row
