"""A reader that another package adds, installed as pip would leave it."""

import sys

import pytest

from calibrant import CalibrantError, check, score

RUBRIC = {"name": "r", "criteria": [{"name": "short", "metric": "length", "with": {"max": 2}}]}
READER = """
def read(path):
    for line in path.read_text().splitlines():
        id, _, output = line.partition(" > ")
        yield {"id": id, "output": output}
"""


@pytest.fixture
def install(workdir, monkeypatch):
    (workdir / "day.chat").write_text("a > Yes.\nb > No, not at all.\n")

    def install(name, source=READER, package="chat_reader"):
        info = workdir / package / f"{package}-1.0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[calibrant.readers]\n{name} = {package}:read\n")
        (info.parent / f"{package}.py").write_text(source)
        monkeypatch.syspath_prepend(info.parent)

    yield install
    sys.modules.pop("chat_reader", None)


def verdicts(path, **options):
    return {result.id: result.verdict for result in score(RUBRIC, path, **options)}


def test_a_reader_takes_the_files_with_its_suffix(install):
    install("chat")
    assert verdicts("day.chat") == {"a": "pass", "b": "fail"}


def test_a_reader_is_chosen_by_its_name(install, workdir, warned):
    install("chat")
    path = (workdir / "day.chat").rename("day.txt")
    assert verdicts(path, format="chat") == {"a": "pass", "b": "fail"}
    assert warned() == []
    assert check(RUBRIC, path, format="chat").format == "chat"
    with pytest.raises(CalibrantError, match="Did you mean `chat`"):
        verdicts(path, format="caht")


@pytest.mark.parametrize(("name", "format"), [("csv", None), ("table", "table"), ("chat", None)])
def test_no_reader_takes_over_or_breaks_a_built_in_format(install, workdir, name, format):
    install(name, "raise RuntimeError")
    (workdir / "day.csv").write_text("id,output\nc,Yes.\n")
    assert verdicts("day.csv", format=format) == {"c": "pass"}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import no_such_module", r"`chat` \(chat_reader:read\) cannot read.*no_such_module"),
        ("def other(): ...", "cannot read.*attribute"),
        ("def read(path): return 1 / 0", r"`chat` .* cannot read .*day\.chat.*ZeroDivisionError"),
        ("def read(path): return None", "`chat` .* cannot read"),
        ("def read(path): yield 'text'", "row 1: found `text` where a row should be"),
    ],
)
def test_a_broken_reader_is_named(install, source, message):
    install("chat", source)
    with pytest.raises(CalibrantError, match=message):
        verdicts("day.chat")


def test_two_readers_with_one_name_are_refused(install):
    install("chat")
    install("chat", package="other_reader")
    with pytest.raises(CalibrantError, match="other_reader:read, chat_reader:read"):
        verdicts("day.chat")
