import json
import shlex
from pathlib import Path

from calibrant import Rubric
from calibrant._rubric.schema import rubric_data


def test_writes_the_example_with_its_schema(cli):
    done = cli("init", "my project")
    assert done.exit_code == 0
    assert "model-labelled" in done.stdout
    rubric = Path("my project/support-reply.yaml")
    assert rubric_data(Rubric.load(rubric)) == rubric_data(Rubric.load("support-reply"))
    schema = rubric.read_text().splitlines()[0].removeprefix("# yaml-language-server: $schema=")
    assert "criteria" in json.loads((rubric.parent / schema).read_text())["properties"]
    assert cli(*shlex.split(done.stdout.splitlines()[-1])[2:]).exit_code == 0


def test_overwrites_nothing(cli):
    Path("labels.csv").write_text("mine")
    done = cli("init")
    assert done.exit_code == 2
    assert "labels.csv" in done.stderr
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"labels.csv": "mine"}


def test_refuses_a_file_as_its_folder(cli):
    Path("taken").touch()
    assert cli("init", "taken").exit_code == 2
