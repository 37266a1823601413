"""`label --for compare`: the page asks about both runs' outputs, and nothing tells which is which."""

import json
from pathlib import Path

import pytest

from calibrant import CalibrantError, compare
from calibrant._labelling.app import create_app
from calibrant._labelling.label import open_session
from tests.runs import make_run

pytestmark = pytest.mark.usefixtures("workdir")


def run_of(file, truths):
    rows = [
        {
            "id": f"ticket-{n}",
            "group": f"{file}-{n}",
            "system": file,
            "output": f"Reply {n}{end} is a {truth}",
        }
        | {"quality": 2}
        for n, (truth, end) in enumerate(truths)
    ]
    run = make_run(rows)
    run.save(file)
    return run


def page(rubric, *files, **options):
    session = open_session(
        rubric, None, scores=list(map(Path, files)), for_="compare", rater="ana", **options
    )
    return create_app(session).test_client()


def label_all(client):
    """All that the page was sent."""
    sent = []
    for index in range(len(client.get("/api/items").json["items"])):
        view = client.get(f"/api/items/{index}").json
        answer = {"ticket": view["questions"][0]["ticket"], "answer": view["rendered"][-1][0]["text"][-1]}
        sent += [view, client.post("/api/answers", json=answer).json]
    return [*sent, client.get("/api/items").json]


def test_the_page_is_sent_the_same_whichever_run_is_the_base():
    rubric = run_of("first.jsonl", [(3, "a")] * 60).rubric
    run_of("second.jsonl", [(1, "b")] * 60)
    sent = []
    for files in (["first.jsonl", "second.jsonl"], ["second.jsonl", "first.jsonl"]):
        for path in Path().glob("pairs.*"):
            path.unlink()
        client = page(rubric, *files)
        sent.append(json.dumps(label_all(client)))
        outcome = client.get("/api/outcome").json
        assert (outcome["title"], outcome["more"]) == ("Enough", False)
        assert outcome["command"] == f"calibrant compare {' '.join(files)} --labels pairs.csv"
    assert sent[0] == sent[1]
    assert not any(word in sent[0] + Path("pairs.csv").read_text() for word in ("ticket-", ".jsonl"))
    assert compare("first.jsonl", "second.jsonl", labels="pairs.csv").decision == "fail"


def test_rounds_go_on_until_compare_has_its_answer():
    rubric = run_of("base.jsonl", [(3, "a")] * 40).rubric
    run_of("new.jsonl", [(3, "b")] * 40)
    client = page(rubric, "base.jsonl", "new.jsonl", n=10, max_drop=0.15)
    rounds = 1
    while label_all(client) and client.get("/api/outcome").json["more"]:
        assert (
            compare("base.jsonl", "new.jsonl", labels="pairs.csv", max_drop=0.15).decision == "inconclusive"
        )
        rounds += 1
        assert client.post(f"/api/rounds/{rounds}").status_code == 200
    assert rounds == 2 and compare("base.jsonl", "new.jsonl", labels="pairs.csv", max_drop=0.15)
    assert client.post("/api/rounds/3").status_code == 422


def test_equal_runs_open_no_page():
    rubric = run_of("base.jsonl", [(3, "a")] * 5).rubric
    with pytest.raises(CalibrantError, match="nothing to label"):
        page(rubric, "base.jsonl", "base.jsonl")
