"""Which faults recur in a sample of failures. A model words each fault, and code does the counting.

Asked for the commonest faults outright, a small model describes the first few outputs that it was shown.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist, squareform

from calibrant._authoring.writer import as_sentence
from calibrant._commands import option
from calibrant._errors import CalibrantError
from calibrant._judge.hosted.dialogue import Failure, ask
from calibrant._judge.hosted.prompts import TEXT, object_of
from calibrant._judge.hosted.replies import Shown, entry, only_entry, take_apart
from calibrant._judge.templates import render
from calibrant._models.hosted.chat import ChatModel
from calibrant._models.hosted.parameters import Prompt
from calibrant._models.hosted.replies import Reply

_FARTHEST = 0.6  # the Jaccard distance, by words, within which two wordings are of one fault
_MOST_OUTPUTS, _MOST_CHARACTERS = 45, 100_000  # in one call


class Fault(NamedTuple):
    does: str  # what the output says or does. Asked for a fault alone, a small model repeats the rubric
    but: str  # what is wrong with that


async def name_faults(model: ChatModel, texts: Sequence[str], questions: Sequence[str]) -> list[Fault]:
    """The fault of each failure. They are read together, so that one fault gets the same words."""
    if len(texts) <= _MOST_OUTPUTS and sum(map(len, texts[1:])) <= _MOST_CHARACTERS:
        # A key for each, since in a list a small model loses its place and repeats itself.
        keys = [f"output_{number}" for number in range(1, len(texts) + 1)]
        schema = object_of(**dict.fromkeys(keys, object_of(first_five_words=TEXT, does=TEXT, but=TEXT)))
        prompt = Prompt((render("explain_faults.j2", outputs=texts, questions=questions),), schema, room=4)
        (faults,) = await ask(model, prompt, lambda reply: _read(reply, keys))
        if not isinstance(faults, Failure):
            return faults
        if faults.reply is not None or len(texts) == 1:  # with no reply, the prompt may have been too long
            advice = "" if faults.reply is None else f" Try a stronger {option('judge')}."
            raise CalibrantError(f"The judge could not name the outputs' faults: {faults.error}.{advice}")
    halves = texts[: len(texts) // 2], texts[len(texts) // 2 :]
    return [fault for half in halves for fault in await name_faults(model, half, questions)]


def _read(reply: Reply, keys: Sequence[str]) -> list[Fault]:
    document, _ = only_entry(take_apart(reply, Shown("")), keys[0])
    faults = []
    for key in keys:
        written = part if isinstance(part := entry(document, key), Mapping) else {}
        does, but = (as_sentence(entry(written, name), f'"{name}" of {key}') for name in Fault._fields)
        faults.append(Fault(does, but))
    return faults


def alike(faults: Sequence[Fault]) -> list[list[int]]:
    """The places of the faults, grouped by what they do. The largest and the most typical come first."""
    if len(faults) == 1:
        return [[0]]
    bags = [set(re.findall(r"\w+", fault.does.casefold())) for fault in faults]
    words = sorted(set().union(*bags))
    distances = pdist([[word in bag for word in words] for bag in bags], "jaccard")
    labels, apart = fcluster(linkage(distances, "average"), _FARTHEST, "distance"), squareform(distances)
    groups = (np.flatnonzero(labels == label).tolist() for label in dict.fromkeys(labels))
    ordered = [sorted(group, key=apart[:, group].sum(axis=1).__getitem__) for group in groups]
    return sorted(ordered, key=len, reverse=True)
