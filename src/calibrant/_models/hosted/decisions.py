"""A decision model: typed questions about one text go in, and each answer's probabilities come out."""

import json
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

from calibrant._digest import digest
from calibrant._models.hosted.chat import DirectModel, Services
from calibrant._models.hosted.parameters import Prompt
from calibrant._models.hosted.prices import describe

# A `predicate`, `choice` or `score` question, as litellm takes it.
TypedQuestion = Mapping[str, Any]
# By `True` and `False`, by a choice's value, or by a level's index. A text is the reason why there are none.
Probabilities = Mapping[bool | str | int, float] | str

MOST_QUESTIONS, MOST_LEVELS, MOST_CHOICES = 128, 10, 255
_UNANSWERED = "the judge refused the question, or left it unanswered"


async def is_decision_model(model: str, services: Services) -> bool:
    """By litellm's list. The cache keeps the answer, so that a cached run need not import litellm."""
    key = digest(["is a decision model", model, version("litellm")], 40)
    listed = services.cache.get(key)
    if listed is None:
        listed = (await services.workers.request(describe, model)).only_decides
        services.cache.put(key, listed)
    return bool(listed)


class DecisionModel(DirectModel):
    async def answers(
        self, text: str, questions: Sequence[TypedQuestion], repeat: int = 0
    ) -> list[Probabilities]:
        """From one call. A later run asks again for what it left unanswered, and pays for nothing else."""
        prompt = Prompt((text,), {"questions": questions}, repeat=repeat)
        (reply,) = await self.replies(prompt)
        if isinstance(reply, str):
            return [reply] * len(questions)
        answers = [_probabilities(answer) for answer in json.loads(reply.text or "[]")]
        answers = answers or [_UNANSWERED] * len(questions)
        unanswered = [index for index, answer in enumerate(answers) if isinstance(answer, str)]
        if len(unanswered) == len(questions):
            self.retire([self.key(prompt, 0)])
        elif unanswered and reply.from_cache:
            again = await self.answers(text, [questions[index] for index in unanswered], repeat)
            for index, answer in zip(unanswered, again, strict=True):
                answers[index] = answer
        return answers


def _probabilities(answer: Mapping[str, Any]) -> Probabilities:
    if answer["type"] == "refusal":  # litellm gives a missing answer as one too
        return _UNANSWERED
    chances: dict[bool | str | int, float]
    if answer["type"] == "predicate":
        chances = {False: 1 - answer["probability"], True: answer["probability"]}
    else:
        chances = {entry["value"]: entry["probability"] for entry in answer["probabilities"]}
    # Ten probabilities of two decimals may be this far off. Any more, and a part of the answer is missing.
    if not (all(0 <= chance <= 1 for chance in chances.values()) and abs(sum(chances.values()) - 1) <= 0.05):
        return "the judge gave probabilities that do not sum to 1"
    return chances
