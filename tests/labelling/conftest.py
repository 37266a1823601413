import json
from pathlib import Path

import pytest

from calibrant import Rubric
from calibrant._labelling.app import create_app
from calibrant._labelling.label import open_session
from calibrant._labelling.questions import verdict_rubric

CRITERIA = [
    {"name": "accuracy", "question": "Is it right?", "levels": {1: "Wrong.", 2: "Partly.", 3: "Right."}},
    {"name": "rude", "question": "Is it rude?", "best": "no", "levels": {"yes": "Insults.", "no": "Civil."}},
]
ROWS = [{"id": f"a{n}", "input": f"Question {n}", "output": f"Answer {n}"} for n in range(5)]


class Desk:
    """The page's server, driven as its script drives it."""

    def __init__(self, rater="ana", *, criteria=CRITERIA, rows=ROWS, labels="labels.csv", **options):
        """With `criteria=None` there is no rubric."""
        if criteria is None:
            self.rubric = verdict_rubric()
        else:
            self.rubric = Rubric.load({"name": "replies", "criteria": json.loads(json.dumps(criteria))})
        self.path = Path(labels)
        rubric = None if criteria is None else self.rubric
        session = open_session(rubric, rows, labels=self.path, rater=rater, **options)
        self.ids = [task.item.id for task in session.tasks]
        self.app = create_app(session)
        self.client = self.app.test_client()

    def view(self, id):
        return self.client.get(f"/api/items/{self.ids.index(id)}").json

    def labels(self, id):
        return [question["label"] for question in self.view(id)["questions"]]

    def send(self, id, index, **given):
        ticket = self.view(id)["questions"][index]["ticket"]
        return self.client.post("/api/answers", json={"ticket": ticket, **given})

    def label(self, id, *answers):
        for index, answer in enumerate(answers):
            reply = self.send(id, index, answer=answer)
            assert reply.status_code == 200, reply.json

    def read(self):
        """The file as `calibrate` reads it."""
        from calibrant._data.labels.reading import read_labels

        return read_labels(self.path, self.rubric.scales).labels

    def scores(self):
        return {(label.id, label.rater, label.criterion): label.score for label in self.read()}


@pytest.fixture
def desk(workdir):
    return Desk
