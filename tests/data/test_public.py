import hashlib
import json
import threading
from collections import Counter
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from calibrant._data.items import read_items
from calibrant._data.labels.reading import read_labels, read_votes, winners_of
from calibrant._data.public import DATA_SETS, fetch
from calibrant._errors import CalibrantError
from calibrant._scale import Share

PAIRS = json.dumps([{"input": "Say hi", "output_1": "Bye", "output_2": "Hi", "label": 2}], indent=1).encode()


@pytest.fixture
def upstream(tmp_path, monkeypatch):
    """The file of a small data set in LLMBar's format, at its path under `site`."""
    data_set = replace(DATA_SETS["llmbar"], sha256=hashlib.sha256(PAIRS).hexdigest())
    monkeypatch.setitem(DATA_SETS, "llmbar", data_set)
    path = tmp_path / "site" / data_set.path
    path.parent.mkdir(parents=True)
    path.write_bytes(PAIRS)
    return path


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_download(upstream, host, tmp_path):
    fetched = fetch("llmbar", folder=tmp_path / "out", host=host)
    assert [item.fields for item in read_items(fetched.items)] == [
        {"input": "Say hi", "output_a": "Bye", "output_b": "Hi"}
    ]
    assert winners_of(read_votes(fetched.labels)) == {"p00": "B"}
    assert "Zeng et al." in fetched.credit


def test_a_bad_download_writes_nothing(upstream, host, tmp_path):
    upstream.write_bytes(PAIRS[:-1])
    with pytest.raises(CalibrantError, match="does not have the SHA-256"):
        fetch("llmbar", folder=tmp_path / "out", host=host)
    upstream.unlink()
    with pytest.raises(CalibrantError, match="Cannot download"):
        fetch("llmbar", folder=tmp_path / "out", host=host)
    assert not (tmp_path / "out").exists()


def test_a_copy_is_found_by_its_hash(upstream, tmp_path):
    (tmp_path / "site/dataset.json").write_text("[]")
    upstream.write_bytes(PAIRS.replace(b"\n", b"\r\n"))
    assert fetch("llmbar", copy=tmp_path, folder=tmp_path).items.exists()
    upstream.unlink()
    with pytest.raises(CalibrantError, match=r"holds no dataset\.json with the SHA-256"):
        fetch("llmbar", copy=tmp_path, folder=tmp_path)
    with pytest.raises(CalibrantError, match=r"holds no qags_cnndm\.json"):
        fetch("qags", copy=tmp_path, folder=tmp_path)


def test_a_users_labels_are_not_overwritten(upstream, tmp_path):
    for _ in range(2):
        labels = fetch("llmbar", copy=upstream, folder=tmp_path).labels
    labels.write_text("id,winner\np00,A\n")
    with pytest.raises(CalibrantError, match="holds other data"):
        fetch("llmbar", copy=upstream, folder=tmp_path)


def test_an_unknown_name(tmp_path):
    with pytest.raises(CalibrantError, match="Did you mean `topical-chat`"):
        fetch("topical_chat", copy=tmp_path, folder=tmp_path)


def test_the_real_sets(shared_data, tmp_path):
    def written(name):
        fetched = fetch(name, copy=shared_data, folder=tmp_path / name)
        return fetched.items, fetched.labels

    assert written("topical-chat")[0].read_bytes() == (shared_data / "topical-chat/items.jsonl").read_bytes()
    items, labels = written("qags")
    assert dict(read_items(items).counts) == {"context": 235, "output": 235}
    assert len(read_labels(labels, {"faithfulness": Share()}).labels) == 235
    assert Counter(winners_of(read_votes(written("llmbar")[1])).values()) == {"A": 42, "B": 58}


def test_the_command(upstream, cli, workdir):
    printed = json.loads(cli("data", "llmbar", "--from", str(upstream), "--json").stdout)
    assert (workdir / printed["labels"]).read_text() == "id,winner\np00,B\n"
    assert (printed["findings"], printed["next"]) == ([], None)
    assert "Zeng" in cli("data", "llmbar", "--from", str(upstream)).stdout
