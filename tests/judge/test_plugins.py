"""Back ends that an installed package adds."""

import json
import sys

import pytest

from calibrant import CalibrantError, Judge, Run, calibrate, score
from tests.judging import items_of, judgments, rubric_of, run_on

TOY = """
from calibrant import Backend, Judgment

class Toy(Backend):
    version = "1"

    async def rate(self, view, questions, repeat=0):
        number = int(view["output"].split()[1].rstrip("."))
        return [Judgment.on_scale(question.scale, 1 + number % 5) for question in questions]
"""


@pytest.fixture
def install(workdir, monkeypatch):
    """Lay a package of one file out as an installer does."""

    def install(source=TOY, name="toy", package="calibrant_toy"):
        site = workdir / "site-packages"
        info = site / f"{package}-1.0.dist-info"
        info.mkdir(parents=True, exist_ok=True)
        (site / f"{package}.py").write_text(source)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[calibrant.backends]\n{name} = {package}:Toy\n")
        monkeypatch.syspath_prepend(site)
        sys.modules.pop(package, None)

    monkeypatch.setattr("sys.dont_write_bytecode", True)
    yield install
    sys.modules.pop("calibrant_toy", None)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (TOY, TOY.replace('"1"', '"2"')),
        (TOY.replace('version = "1"', ""), TOY.replace('version = "1"', "pass")),
    ],
    ids=["version", "code"],
)
def test_it_is_calibrated_and_goes_stale(install, cli, write, first, second):
    install(first)
    rubric, items = write("r.yaml", rubric_of()), write("items.jsonl", items_of(100))
    command = ["score", rubric, items, "--judge", "toy/length", "--json"]
    assert json.loads(cli(*command, "--out", "run.jsonl").stdout)["calls"] == 100
    labels = [{"id": f"i{n}", "quality": 1 + n % 5} for n in range(100)]
    assert calibrate(rubric, scores="run.jsonl", labels=labels).decision == "accepted"
    assert json.loads(cli(*command).stdout)["acceptance"] == "accepted"
    assert json.loads(cli(*command, "--param", "strict=1").stdout)["acceptance"] == "stale"
    install(second)
    assert json.loads(cli(*command).stdout)["acceptance"] == "stale"


@pytest.mark.parametrize(
    "returned",
    [
        "[1 / 0]",
        "[]",
        "[4]",
        "None",
        "[Judgment.on_scale(questions[0].scale, 9)]",
        "[Judgment('ok', level=1, score=5.0, value=1.0)]",
        "[Judgment('not_applicable')]",
        "[Judgment.of_chances(questions[0].scale, {'4': 0.9, '5': 0.1})]",
        "[Judgment.of_chances(questions[0].scale, {4: float('nan')})]",
        "[Judgment.of_chances(questions[0].scale, {4: -0.1, 5: -2.3})]",
    ],
)
def test_its_faults_are_errors_and_never_numbers(install, returned):
    install(TOY.rpartition("return")[0] + f"return {returned}\n")
    (judgment,) = judgments(score(rubric_of(), items_of(1), judge=Judge("toy/x")))
    assert (judgment.status, judgment.score) == ("error", None)


def test_it_is_warmed_up_once_before_its_first_judgment(install):
    warm_up = "    async def warm_up(self):\n        self.loads = getattr(self, 'loads', 0) + 1\n"
    install(TOY.replace("1 + number % 5", "self.loads") + warm_up)
    assert [one.score for one in judgments(score(rubric_of(), items_of(3), judge="toy/x"))] == [1, 1, 1]
    install(TOY + warm_up.replace("+ 1", "/ 0"))
    with pytest.raises(CalibrantError, match=r"cannot start.*ZeroDivisionError"):
        score(rubric_of(), items_of(3), judge="toy/x")


def test_numpys_numbers_and_an_odd_reason_can_be_saved(install):
    install("import numpy as np\n" + TOY.replace("1 + number % 5", "np.float32(3.3), reason=7"))
    score(rubric_of(), items_of(1), judge="toy/x", out="run.jsonl")
    (judgment,) = judgments(Run.load("run.jsonl"))
    assert (judgment.score, judgment.reason) == (pytest.approx(3.3), "7")


@pytest.mark.parametrize("name", ["local", "python", "openai", "gpt-4o"])
def test_it_cannot_take_a_name_that_is_in_use(install, name):
    install(name=name)
    with pytest.raises(
        CalibrantError, match=r"from calibrant_toy, has a name that Calibrant or litellm uses"
    ):
        score(rubric_of(), items_of(1), judge=name)
    assert "calibrant_toy" not in sys.modules


def test_two_packages_cannot_share_a_name(install):
    install(), install(package="other_toy")
    with pytest.raises(CalibrantError, match="more than once"):
        score(rubric_of(), items_of(1), judge="toy/x")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import no_such_module", "cannot be loaded.*no_such_module"),
        ("def Toy(): ...", "must be a subclass"),
        (TOY.replace("def rate", "def judge"), "that has `rate`"),
        (TOY + "    def __init__(self): ...\n", "cannot be started.*TypeError"),
    ],
    ids=["import", "function", "no rate", "constructor"],
)
def test_a_broken_one_is_named_and_harms_no_other_judge(install, server, source, message):
    install(source)
    assert judgments(run_on(server))[0].status == "ok" and "calibrant_toy" not in sys.modules
    with pytest.raises(CalibrantError, match=message):
        score(rubric_of(), items_of(1), judge="toy/x")
