"""Faithfulness: the share of an output's claims that a field supports."""

from collections.abc import Sequence
from statistics import fmean

from calibrant._data.item import Item
from calibrant._data.text import as_text
from calibrant._errors import counted, excerpt
from calibrant._judge.backend import Backend
from calibrant._results.judgment import Judgment
from calibrant._rubric.schema import Criterion
from calibrant._rubric.views import UnusableItemError, required
from calibrant._runtime.concurrency import gather
from calibrant._scoring.kinds.kind import Kind, RaterQuestion


class Faithfulness(Kind):
    @staticmethod
    def describe(criterion: Criterion) -> str:
        return criterion.question or f"The share of the output's claims that `{criterion.claims}` supports."

    @staticmethod
    def rater_question(criterion: Criterion, item: Item) -> RaterQuestion:
        text = f"What share of the output's claims does the {criterion.claims} support?"
        return RaterQuestion("share", text)

    def prompts(self, item: Item, criteria: Sequence[Criterion], judge: Backend) -> list[str]:
        try:
            return [prompt for c in criteria for prompt in judge.claim_prompts(*_parts(item, c))]
        except UnusableItemError:
            return []

    async def score(self, item: Item, criteria: Sequence[Criterion], judge: Backend | None) -> list[Judgment]:
        assert judge is not None
        return await gather(_score(item, criterion, judge) for criterion in criteria)


def _parts(item: Item, criterion: Criterion) -> tuple[str, list[str], str | None]:
    output, sources = required(item, "output"), required(item, str(criterion.claims))
    passages = sources if isinstance(sources, tuple | list) else [sources]
    return as_text(output), [as_text(passage) for passage in passages], item.fields.get("input")


async def _score(item: Item, criterion: Criterion, judge: Backend) -> Judgment:
    try:
        claims = await judge.check_claims(*_parts(item, criterion))
    except UnusableItemError as problem:
        return Judgment.failed(str(problem))
    findings = claims.findings
    if claims.error:
        return Judgment.failed(claims.error, claims=findings)
    if not findings:
        return Judgment("not_applicable", reason="The output makes no claims.", method=claims.method)
    unsupported = [finding.text for finding in findings if not finding.holds]
    reason = f"Supported: {len(findings) - len(unsupported)} of {counted(len(findings), 'claim')}."
    if unsupported:
        reason += f" Not supported: {excerpt(' '.join(unsupported), 300)}"
    # As with levels, a judge that gives probabilities is weighted by them: the share to be expected.
    share = fmean(bool(f.holds) if f.probability is None else f.probability for f in findings)
    return Judgment.share(share, reason=reason, method=claims.method, claims=findings)
