import json
import socket
from pathlib import Path

import pytest

from tests.labelling.conftest import CRITERIA, ROWS


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example:8642"},
        {"Host": "localhost.other.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://localhost:9"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_hosts_and_origins_can_neither_read_nor_write(desk, headers):
    page = desk()
    body = {"ticket": page.view("a0")["questions"][0]["ticket"], "answer": "3"}
    assert page.client.get("/api/items/0", headers=headers).status_code == 403
    assert page.client.post("/api/answers", json=body, headers=headers).status_code == 403
    assert not page.path.exists()


def test_a_tunnel_on_another_port_is_served(desk):
    headers = {"Host": "localhost:9000", "Origin": "http://localhost:9000", "Sec-Fetch-Site": "same-origin"}
    reply = desk().client.get("/api/items/0", headers=headers)
    assert reply.status_code == 200
    assert "default-src 'none'" in reply.headers["Content-Security-Policy"]


def test_bad_answers_write_nothing(desk):
    page = desk()
    assert page.send("a0", 0, answer="4").status_code == 422
    assert page.send("a0", 0, answer=["3"]).status_code == 400
    assert page.client.post("/api/answers", data="answer=3").status_code == 415
    assert page.client.get("/api/items/99").status_code == 404
    assert not page.path.exists()


@pytest.mark.parametrize("restart", [{"rater": "ben"}, {"rows": [{**ROWS[0], "output": "Edited"}]}])
def test_an_open_tab_cannot_label_for_a_server_that_shows_something_else(desk, restart):
    body = {"ticket": desk().view("a0")["questions"][0]["ticket"], "answer": "3"}
    assert desk(**restart).client.post("/api/answers", json=body).status_code == 409
    assert desk().client.post("/api/answers", json=body).status_code == 200


@pytest.fixture
def label(cli):
    Path("rubric.yaml").write_text(json.dumps({"name": "replies", "criteria": CRITERIA}))
    Path("items.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    return lambda *flags: cli("label", "rubric.yaml", "items.jsonl", "--rater", "ana", *flags)


def test_command_refuses_to_write_into_the_items(label):
    result = label("--labels", "items.jsonl")
    assert (result.exit_code, "also an input" in result.stderr) == (2, True)


def test_command_says_when_nothing_is_stale(label):
    result = label("--labels", "labels.csv", "--stale")
    assert (result.exit_code, result.stdout) == (0, "No label by ana in labels.csv is stale.\n")


def test_command_names_a_port_that_is_taken(label):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = label("--labels", "labels.csv", "--port", taken.getsockname()[1])
    assert (result.exit_code, "Cannot listen on port" in result.stderr) == (2, True)
