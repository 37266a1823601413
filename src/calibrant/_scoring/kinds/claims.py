"""Faithfulness: the share of an output's claims that a field supports."""

from collections.abc import Sequence
from statistics import fmean

from calibrant._data.item import Item
from calibrant._data.text import as_text
from calibrant._errors import counted, excerpt
from calibrant._judge.backend import Backend
from calibrant._results.judgment import Judgment, Statement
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
        prompts = []
        for criterion in criteria:
            try:
                output, sources = _output_and_sources(item, criterion)
            except UnusableItemError:
                return []
            prompts += judge.claim_prompts(output, sources, item.fields.get("input"))
        return prompts

    async def score(self, item: Item, criteria: Sequence[Criterion], judge: Backend | None) -> list[Judgment]:
        assert judge is not None
        return await gather(_score(item, criterion, judge) for criterion in criteria)


def _output_and_sources(item: Item, criterion: Criterion) -> tuple[str, list[str]]:
    output = required(item, "output")
    sources = required(item, str(criterion.claims))
    passages = sources if isinstance(sources, tuple | list) else [sources]
    return as_text(output), [as_text(passage) for passage in passages]


async def _score(item: Item, criterion: Criterion, judge: Backend) -> Judgment:
    try:
        output, sources = _output_and_sources(item, criterion)
    except UnusableItemError as problem:
        return Judgment.failed(str(problem))
    claims = await judge.check_claims(output, sources, item.fields.get("input"))
    findings = claims.findings
    if claims.error:
        return Judgment.failed(claims.error, claims=findings)
    if not findings:
        return Judgment("not_applicable", reason="The output makes no claims.", method=claims.method)
    unsupported = [finding.text for finding in findings if not finding.holds]
    reason = f"Supported: {len(findings) - len(unsupported)} of {counted(len(findings), 'claim')}."
    if unsupported:
        reason += f" Not supported: {excerpt(' '.join(unsupported), 300)}"
    share = fmean(_support(finding) for finding in findings)
    return Judgment.share(share, reason=reason, method=claims.method, claims=findings)


def _support(finding: Statement) -> float:
    """As with levels, a judge that gives probabilities is weighted by them: the share to be expected."""
    if finding.probability is not None:
        return finding.probability
    return 1.0 if finding.holds else 0.0
