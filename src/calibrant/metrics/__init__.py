"""Scores from 0 to 1 that need no judge. Each function is also a criterion: `metric: NAME`.

What cannot be measured raises CalibrantError, and what does not apply gives None. Neither is ever a 0.
"""

from collections.abc import Callable

from calibrant.metrics import _answers, _form, _meaning, _metric, _overlap, _retrieval, _sql, _tools

__all__ = sorted(_metric.BUILT_IN)

exact_match = _answers.ExactMatch.as_function()
contains = _answers.Contains.as_function()
token_f1 = _answers.TokenF1.as_function()
set_precision = _answers.SetPrecision.as_function()
set_recall: Callable[..., float | None] = _answers.SetRecall.as_function()
set_f = _answers.SetF.as_function()
classification = _answers.Classification.as_function()
regex = _form.Regex.as_function()
length = _form.Length.as_function()
json_valid = _form.JsonValid.as_function()
json_schema = _form.JsonSchema.as_function()
embedding_cosine = _meaning.EmbeddingCosine.as_function()
bertscore = _meaning.BertScore.as_function()
bleurt = _meaning.Bleurt.as_function()
comet = _meaning.Comet.as_function()
comet_kiwi = _meaning.CometKiwi.as_function()
rouge_1 = _overlap.Rouge1.as_function()
rouge_2 = _overlap.Rouge2.as_function()
rouge_l = _overlap.RougeL.as_function()
bleu = _overlap.Bleu.as_function()
chrf = _overlap.Chrf.as_function()
meteor = _overlap.Meteor.as_function()
recall_at_k: Callable[..., float | None] = _retrieval.RecallAtK.as_function()
hit_at_k: Callable[..., float | None] = _retrieval.HitAtK.as_function()
precision_at_k: Callable[..., float | None] = _retrieval.PrecisionAtK.as_function()
mrr: Callable[..., float | None] = _retrieval.Mrr.as_function()
ndcg: Callable[..., float | None] = _retrieval.Ndcg.as_function()
sql_match = _sql.SqlMatch.as_function()
tool_calls = _tools.ToolCalls.as_function()
