"""Questions as a small model can answer them: in one letter, or with yes or no."""

from string import ascii_uppercase

from calibrant._errors import CalibrantError
from calibrant._judge.backend import Question
from calibrant._judge.templates import render
from calibrant._models.local.ask import Ask
from calibrant._rubric.views import View
from calibrant._scale import Level

_RATE = "local_rate.j2"
_QUESTION = "local_question.j2"
_PAIR = "local_pair.j2"
TEMPLATES = (_RATE, _QUESTION, _PAIR)

_LABELS = {
    "messages": "Conversation",
    "output": "Response",
    "output_a": "Response A",
    "output_b": "Response B",
}


def rating(view: View, question: Question) -> tuple[Ask, list[Level | None]]:
    """The prompt, and the level that each of its answers stands for. None stands for n/a."""
    anchors = dict(question.anchors)
    levels: list[Level | None] = list(reversed(anchors or question.scale.levels))
    if question.optional:
        levels.append(None)
    if len(levels) > len(ascii_uppercase):
        raise CalibrantError(
            f"Criterion {question.name} has {len(levels)} possible answers, and the embedded judge chooses "
            f"among at most {len(ascii_uppercase)}. Use fewer levels or another judge."
        )
    options = []
    if not anchors and set(levels) == {"yes", "no"}:
        answers = tuple(map(str, levels))
    else:
        # Letters, since a level's own name or number may be several tokens, and says less than its anchor.
        answers = tuple(ascii_uppercase[: len(levels)])
        for letter, level in zip(answers, levels, strict=True):
            anchor = None if level is None else anchors.get(level, str(level)).strip()
            options.append((letter, anchor))
    asked = render(_QUESTION, text=question.text.strip(), steps=question.evaluation_steps, options=options)
    examples = []
    wording = [wording_of(question)]
    for example in question.examples:
        examples.append(
            {"fields": labelled_texts(example.view), "answer": answers[levels.index(example.level)]}
        )
        wording += example.view.values()
    prompt = render(_RATE, fields=labelled_texts(view), question=asked.strip(), examples=examples)
    return Ask(prompt, answers, dict(view), " ".join(wording)), levels


def pair(view: View, question: Question) -> Ask:
    anchors = dict(question.anchors)
    prompt = render(
        _PAIR,
        fields=labelled_texts(view),
        text=question.text.strip(),
        steps=question.evaluation_steps,
        best=anchors.get(question.scale.best),
        worst=anchors.get(question.scale.worst),
    )
    return Ask(prompt, ("A", "B"), dict(view), wording_of(question))


def labelled_texts(view: View) -> list[tuple[str, str]]:
    return [(_label(name), text) for name, text in view.items()]


def _label(field: str) -> str:
    return _LABELS.get(field) or field.replace("_", " ").capitalize()


def wording_of(question: Question) -> str:
    anchors = [anchor for _, anchor in question.anchors]
    return " ".join([question.text, *question.evaluation_steps, *anchors])
