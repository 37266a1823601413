"""Asking a judge to write a criterion's anchors and evaluation steps, for people to edit."""

from collections.abc import Mapping

from calibrant._authoring.gaps import Filling, Gap
from calibrant._judge.hosted.dialogue import Failure, ask
from calibrant._judge.hosted.prompts import TEXT, TEXTS, object_of
from calibrant._judge.replies.objects import Shown, UnreadableError, entry, only_entry, take_apart
from calibrant._judge.templates import render
from calibrant._models.hosted.chat import ChatModel, Prompt
from calibrant._models.hosted.replies import Reply
from calibrant._rubric.schema import Rubric
from calibrant._rubric.values import as_level

_LEVELS_IN_USUAL_ROOM = 10


async def fill(model: ChatModel, rubric: Rubric, gap: Gap) -> Filling | Failure:
    criterion = rubric.criteria[gap.index]
    assert criterion.scale is not None
    # The judge is told each level by its own name, which the file may spell otherwise, as `Yes` or `true`.
    names = {level: str(as_level(level)) for level in gap.anchors}
    text = render(
        "draft.j2",
        description=rubric.description,
        question=criterion.question,
        levels=criterion.scale.levels,
        written=[(names[level], anchor) for level, anchor in gap.anchors.items() if anchor is not None],
        blank=[names[level] for level in gap.blank],
        lacks_steps=gap.lacks_steps,
    )
    wanted = {"anchors": object_of(**{names[level]: TEXT for level in gap.blank})} if gap.blank else {}
    wanted |= {"evaluation_steps": TEXTS} if gap.lacks_steps else {}

    def read(reply: Reply) -> Filling:
        answer = take_apart(reply, Shown(""))
        given = only_entry(answer, "anchors")[1] if gap.blank else {}
        steps = only_entry(answer, "evaluation_steps")[1] if gap.lacks_steps else []
        if not isinstance(given, Mapping):
            raise UnreadableError('"anchors" is not an object with a sentence for each level')
        if not isinstance(steps, list) or (gap.lacks_steps and not steps):
            raise UnreadableError('"evaluation_steps" is not a list of sentences')
        anchors = {
            level: _sentence(entry(given, names[level]), f"level {names[level]}") for level in gap.blank
        }
        if len(set({**gap.anchors, **anchors}.values())) < len(gap.anchors):
            raise UnreadableError("two levels have the same anchor")
        return Filling(anchors, [_sentence(step, "a step") for step in steps])

    room = 1 + len(gap.blank) // _LEVELS_IN_USUAL_ROOM
    (got,) = await ask(model, Prompt((text,), object_of(**wanted), room=room), read)
    return got


def _sentence(written: object, what: str) -> str:
    words = written.split() if isinstance(written, str) else []
    if not (sentence := "".join(filter(str.isprintable, " ".join(words)))):
        raise UnreadableError(f"{what} has no text")
    return sentence
