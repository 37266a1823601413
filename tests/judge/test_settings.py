"""A command that is printed for a judge never changes where items go."""

import shlex

import pytest

from calibrant import Judge
from calibrant._commands import Command
from calibrant._judge.settings import judge_options
from tests.judging import items_of, rubric_of

OTHER = "http://127.0.0.1:1/v1"


@pytest.fixture
def pasted(server, cli, write, monkeypatch):
    """Run the printed command, with the loopback server as the provider's usual endpoint."""
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    files = {"rubric": write("r.yaml", rubric_of()), "data": write("items.jsonl", items_of(1))}

    def paste(*judges):
        line = str(Command("score", files | judge_options(judges)))
        assert "hush" not in line
        return cli(*shlex.split(line)[1:])

    return paste


@pytest.mark.parametrize(
    "judges",
    [
        [Judge("openai/ours", params={"base_url": OTHER})],
        [Judge("openai/ours", params={"api_base": OTHER})],
        [Judge("openai/ours", params={"custom_llm_provider": "azure"})],
        [Judge("openai/ours", api_base=f"{OTHER}?key=hush")],
        [Judge("openai/theirs"), Judge("openai/ours", api_base=OTHER)],
        [Judge("openai/theirs"), Judge("openai/ours", params={"base_url": OTHER})],
        [Judge(lambda item, criterion: 1)],
    ],
)
def test_what_cannot_be_printed_stops_the_command(server, pasted, judges):
    assert pasted(*judges).exit_code == 2 and not server.calls


def test_the_endpoint_and_parameters_are_kept(server, pasted):
    judge = Judge("openai/ours", api_base=f"{server.root}/private", api_key="hush", params={"seed": 7})
    assert pasted(judge).exit_code == 0
    assert [(call.path, call.body["seed"]) for call in server.calls] == [("/private/chat/completions", 7)]


def test_a_limit_on_calls_at_once_is_kept():
    assert "--concurrency 1" in str(Command("score", judge_options([Judge("python/a:b", concurrency=1)])))
    assert "--concurrency" not in str(Command("score", judge_options([Judge("python/a:b")])))
