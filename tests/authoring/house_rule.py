"""Replies, raters who fail any that offers a voucher, and a judge that has to be shown so."""

import random
import re

from tests.loopback import scored

RUBRIC = """\
# Owned by the support team.
name: replies
criteria:
  - name: quality   # the one that matters
    question: How good is the reply?
    floor: 2
    levels:
      1: It leaves the problem open.  # from a real ticket
      2: It solves part of the problem.
      3: It solves the whole problem.

  # Length comes last.
  - name: brief
    metric: length
    with: {max: 120}
    weight: 0
pass:
  threshold: 0.5  # agreed with legal
"""
SOLVED = {1: "nothing", 2: "half", 3: "everything"}
NOTE = "We never offer vouchers."


def reply_of(number, random):
    """The text, and the level that the raters give it."""
    level, voucher = random.choice([1, 2, 3, 3]), random.random() < 0.35
    text = f"Ticket {number}: I solved {SOLVED[level]}."
    if voucher:
        return f"{text} Have a voucher.", 1
    return text, level


def labelled_replies(count=100, seed=0):
    generator = random.Random(seed)
    items, labels = [], []
    for number in range(count):
        id = f"s{seed}-{number}"
        text, level = reply_of(number, generator)
        items.append({"id": id, "input": "Help!\nIt broke.", "output": text})
        note = NOTE if "voucher" in text else ""
        labels.append({"id": id, "criterion": "quality", "label": level, "note": note})
    return items, labels


def level_of(call):
    output = call.field("output")
    criterion = call.prompt.split("</output>", 1)[1]
    shown = re.search(r"voucher\.\n</output>\nIts score is 1", criterion)
    if "voucher" in output and shown:
        return 1
    return next(level for level, word in SOLVED.items() if word in output)


def answer(call):
    return scored(level_of(call))
