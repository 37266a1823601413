"""How often `improve` keeps a change, with 100 labels and a loopback judge.

    python -m benchmarks.improve_simulation [TRIALS]

The first table runs the command's own function. The second takes only its test, with many more trials.
"""

import logging
import os
import random
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np

from calibrant import Judge, calibrate, improve
from calibrant._stats.agreement import Pairs
from calibrant._stats.design import Design
from calibrant._stats.gain import gain, is_beyond_noise, kappa_of
from tests.authoring import house_rule
from tests.loopback import JudgeServer, scored


def erratic(call):
    """Any change of the prompt moves half of the answers at random."""
    chance = zlib.crc32(call.prompt.encode())
    return scored(1 + chance // 2 % 3 if chance % 2 else house_rule.level_of(call))


def trial(server, seed, *, noise):
    """Whether a change was kept, and whether the other labels then accepted the rubric."""
    items, labels = house_rule.labelled_replies(100, seed)
    if noise:
        generator = random.Random(f"noise {seed}")
        labels = [{**label, "label": generator.choice([1, 2, 2, 3]), "note": ""} for label in labels]
    server.answer = erratic if noise else house_rule.answer
    common = {"labels": labels, "judge": Judge("openai/judge", api_base=server.url, api_key="none")}
    found = improve("r.yaml", items, out=f"{noise}-{seed}.yaml", **common)
    if not found.out:
        return False, False
    return True, calibrate(found.out, data=items, record=False, **common).decision == "accepted"


def pairs_of(generator, groups, size, right):
    """Before and after. Each is right in its share of the groups, and else answers at random."""
    unit = np.repeat(np.arange(groups), size)
    said = generator.integers(3, size=len(unit)).astype(float)
    both = []
    for share, leaning in zip(right, ([0.1, 0.3, 0.6], [0.2, 0.6, 0.2]), strict=True):
        guesses = generator.choice(3, size=len(unit), p=leaning)
        level = np.where(generator.random(groups)[unit] < share, said, guesses)
        both.append(Pairs(level, said, Design.random(unit), (0, 2), (1, 2, 3), level, said))
    return both


def main(trials):
    logging.disable(logging.WARNING)
    generator = np.random.default_rng(0)
    with JudgeServer() as server, tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("r.yaml").write_text(house_rule.RUBRIC)
        for noise, count in ((True, trials), (False, trials // 4)):
            outcomes = [trial(server, seed, noise=noise) for seed in range(count)]
            kept, accepted = np.sum(outcomes, axis=0)
            name = "noise" if noise else "house rule"
            print(f"{name}: kept in {kept} of {count}, then accepted in {accepted}", flush=True)
    for groups, size, right in ((30, 1, (0, 0)), (10, 4, (0, 0)), (30, 1, (0.4, 0.9))):
        old, new = pairs_of(generator, 100_000, 1, right)
        truth = kappa_of(new) - kappa_of(old)
        found = [gain(*pairs_of(generator, groups, size, right)) for _ in range(10 * trials)]
        kept = np.mean([is_beyond_noise(one, 1) for one in found])
        covered = np.mean([one.gain.low <= truth <= one.gain.high for one in found])
        print(
            f"{groups} groups of {size}, gain {truth:+.2f}: kept {kept:.1%}, covered {covered:.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
