"""Images, from an item to the judge and into the results."""

import base64
import gc
import io
import json
import pickle
import random
import shutil
from pathlib import Path

import PIL.Image
import pytest

from calibrant import CalibrantError, Run, Scorer, calibrate, check, compare, pairwise, probe, score
from calibrant._data.fields import restore_item
from calibrant._data.images import FOLDER, IN_USE, ImageError, images_in
from calibrant._data.items import read_items
from calibrant._report.html.blocks import fields_shown
from calibrant._results.table import table_of
from calibrant._rubric.label_hashes import item_hash
from calibrant._rubric.schema import Rubric
from tests.judging import QUALITY, criterion, items_of, judge_at, judgments, rubric_of, run_on
from tests.loopback import Reply, weighted


def picture(seed, format="PNG", size=(24, 16)):
    file = io.BytesIO()
    PIL.Image.frombytes("RGB", size, random.Random(seed).randbytes(3 * size[0] * size[1])).save(file, format)
    return file.getvalue()


def encoded(data):
    return base64.b64encode(data).decode()


def url(data, format="png"):
    return f"data:image/{format};base64,{encoded(data)}"


def part(reference):
    return {"type": "image_url", "image_url": {"url": reference}}


def text(words):
    return {"type": "text", "text": words}


def asked(*parts, key="content"):
    return {"messages": [{"role": "user", key: list(parts)}, {"role": "assistant", "content": "A cat."}]}


CAT, DOG = picture(1), picture(2, "JPEG")
ITEM = {"input": "What is it?", "output": "A cat."}
ANTHROPIC = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": encoded(CAT)}}
CALL = {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "look", "input": {}}]}


@pytest.fixture(autouse=True)
def _files(workdir):
    Path("cat.png").write_bytes(CAT)
    Path("dog.jpg").write_bytes(DOG)


SHAPES = {
    "path": {**ITEM, "image": "cat.png"},
    "list in a cell": {**ITEM, "Images": "['cat.png']"},
    "data URL": {**ITEM, "images": [url(CAT)]},
    "bare base64": {**ITEM, "image": encoded(CAT)},
    "Hugging Face": {**ITEM, "image": {"bytes": CAT, "path": "gone.png"}},
    "its placeholder": {**asked({"type": "image", "text": None}, text("Which?")), "images": [CAT]},
    "Ollama": {"messages": [{"role": "user", "content": "?", "images": [encoded(CAT)]}], "output": "A cat."},
    "OpenAI": asked(text("Which?"), part(url(CAT))),
    "OpenAI, by path": asked(part("cat.png")),
    "OpenAI, in a cell": {"messages": json.dumps(asked(part("cat.png"))["messages"])},
    "Responses": asked({"type": "input_image", "image_url": url(CAT)}),
    "Anthropic": asked(ANTHROPIC, text("Which?")),
    "Gemini": asked({"inlineData": {"mimeType": "image/png", "data": encoded(CAT)}}, key="parts"),
    "input": {**ITEM, "input": [part(url(CAT))]},
    "output": {**ITEM, "output": [text("Here."), part("cat.png")]},
    "output, whole": {**ITEM, "output": url(CAT)},
    "generated": {
        **ITEM,
        "output": {
            "object": "response",
            "output": [{"type": "image_generation_call", "id": "ig_1", "result": encoded(CAT)}],
        },
    },
    "beside a reply": {**ITEM, "output": {"role": "assistant", "content": "", "images": [part(url(CAT))]}},
    "tool result": {
        "messages": [
            CALL,
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "c1", "content": [ANTHROPIC]}],
            },
            {"role": "assistant", "content": "A cat."},
        ]
    },
    "an export": {
        "custom_id": "a",
        "method": "POST",
        "url": "/v1/chat/completions",
        "body": {"model": "app", **asked(part(url(CAT)))},
    },
}


@pytest.mark.parametrize("row", SHAPES.values(), ids=SHAPES)
def test_every_shape_reaches_the_judge_and_is_stored_once(server, row):
    run = run_on(server, [row])
    (call,) = server.calls
    assert call.images == [CAT]
    run.save("r.jsonl")
    assert [file.read_bytes() for file in Path(FOLDER).iterdir()] == [CAT]
    assert encoded(CAT)[:200] not in call.prompt + Path("r.jsonl").read_text()


@pytest.mark.parametrize("model", ["openai/gpt-4o", "anthropic/claude-sonnet-4-5", "gemini/gemini-2.5-flash"])
def test_each_route_carries_images_in_their_places(server, model):
    row = {**asked(text("First"), part("cat.png"), part("dog.jpg"), text("last")), "context": "Long. " * 900}
    run = run_on(server, [row], rubric_of(QUALITY, criterion("style")), model=model)
    assert (run[0].verdict, len(server.calls)) == ("pass", 2)
    for call in server.calls:
        before, cat, dog, after = call.parts[:4]
        assert (before.split()[-1], cat, dog, after.split()[0]) == ("First", CAT, DOG, "last")
        assert "image/jpeg" in json.dumps(call.body)


def test_a_route_that_drops_images_gives_no_score(server):
    with pytest.raises(CalibrantError, match="images"):
        run_on(server, [SHAPES["path"]], model="sambanova/judge", api_key="loopback-key")


def test_the_cache_and_labels_follow_content_and_not_path(server):
    def hash_of(image, **keys):
        (item,) = read_items([{**ITEM, "image": image}])
        return item_hash(item, Rubric.load(rubric_of(criterion("a", **keys))).criteria[0])

    shutil.copy("cat.png", "copy.png")
    for image in ("cat.png", "copy.png", url(CAT)):
        run_on(server, [{**ITEM, "image": image}])
    assert len(server.calls) == 1
    for keys in ({}, {"uses": ["image", "output"]}):
        assert hash_of("cat.png", **keys) == hash_of(url(CAT), **keys) != hash_of("dog.jpg", **keys)
    assert hash_of("cat.png", uses=["output"]) == hash_of(None)
    Path("cat.png").write_bytes(DOG)
    run_on(server, [SHAPES["path"]])
    assert server.calls[1].images == [DOG]


def test_the_column_of_images_is_no_rival_output_and_can_be_mapped_to_it(server):
    Path("a cat that sits.png").write_bytes(CAT)
    rows = [{"question": "Draw.", "answer": "Done.", "image": "a cat that sits.png"}]
    for mapped in ({}, {"output": "image"}):
        score(rubric_of(), rows, judge=judge_at(server), map=mapped)
    assert [(call.field("output").strip(), call.images) for call in server.calls] == [
        ("Done.", [CAT]),
        ("", [CAT]),
    ]


def test_items_that_differ_only_in_their_images_are_no_copies(server):
    run = run_on(server, [{**ITEM, "image": name} for name in ("cat.png", "dog.jpg", None)])
    assert len(server.calls) == 3
    assert [one.subject for one in run.findings if one.code == "field_on_some_items"] == ["images"]


@pytest.mark.parametrize(
    ("keys", "is_shown"),
    [
        ({"uses": ["input", "output"]}, True),
        ({"uses": ["messages", "output"]}, True),
        ({"uses": ["image", "output"]}, True),
        ({"uses": ["output"], "each": "steps"}, True),  # with the task
        ({"uses": ["context", "output"]}, False),
    ],
)
def test_images_go_wherever_the_question_goes_to_judge_and_rater(server, keys, is_shown):
    row = {**SHAPES["path"], **asked(text("Which?")), "context": "Cats purr."}
    rubric = Rubric.load(rubric_of(criterion("a", **keys)))
    assert run_on(server, [row], rubric)[0]
    assert [call.images for call in server.calls] == [[CAT] * is_shown]
    assert "cat.png" not in server.calls[0].prompt
    cat, dog = read_items([row, {**row, "image": "dog.jpg"}])
    assert ("images" in fields_shown(rubric.criteria[0], cat)) == is_shown
    assert (item_hash(cat, rubric.criteria[0]) != item_hash(dog, rubric.criteria[0])) == is_shown


def test_a_step_s_own_image_is_shown_or_is_an_error(server):
    steps = [{"prompt": "Open it.", "response": "Done.", "image": "cat.png"}, {"output": "Closed."}]
    rubric = rubric_of(criterion("a", each="steps"))
    assert run_on(server, [{"steps": json.dumps(steps)}], rubric)[0]
    assert [call.images for call in server.calls] == [[CAT], [CAT]]
    assert "Open it." in server.calls[0].prompt
    lost = [{**steps[0], "image": "gone.png"}]
    shown, failed = score(rubric, [{"steps": steps}, {"steps": lost}], judge=judge_at(server))
    assert shown
    assert "no such file" in failed.criteria["a"].error
    with pytest.raises(CalibrantError, match="no such file"):
        score(rubric, [ITEM], judge=judge_at(server), target=lambda _: {"output": "Done.", "steps": lost})


def test_what_was_said_opens_no_file_and_borrows_no_image(server):
    (item,) = read_items([SHAPES["path"]])
    (marker,) = item.fields["images"]
    parts = [part("cat.png")]
    rows = [{**ITEM, "output": {"blocks": parts}}, {**ITEM, "output": {str(marker): 1}}]
    for said in map(json.dumps, (parts, asked(*parts)["messages"], asked(*parts), {"see": marker})):
        call = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": said}}]}
        turns = [{"role": "user", "content": said}, {"role": "assistant", "content": said}]
        rows += [{**ITEM, "output": said}, {**ITEM, "input": said}, {"messages": json.dumps(turns)}]
        rows += [{"messages": [{"role": "user", "content": "Go."}, call]}, {**ITEM, "steps": [said]}]
    for row in rows:
        with Scorer(rubric_of(), judge=judge_at(server)) as scorer:
            assert not images_in(json.dumps(scorer(row).item, ensure_ascii=False))
    score(rubric_of(), [ITEM], judge=judge_at(server), target=lambda _: json.dumps(parts))
    assert server.calls
    assert not any(call.images for call in server.calls)


@pytest.mark.parametrize("layout", ['image,output\n"%s",A cat.\n', '{"image": "%s", "output": "A cat."}\n'])
def test_a_data_url_past_the_row_limit_is_its_row_s_error(layout):
    header, _, line = layout.rpartition("output\n")
    Path("items.txt").write_text(header + _ + line % url(CAT + bytes(15_100_000)) + line % url(CAT))
    heavy, light = read_items("items.txt")
    assert "10 MB" in heavy.problems["images"]
    assert not light.problems
    Path("open.jsonl").write_text('{"output": "' + "x" * 40_000_000)
    with pytest.raises(CalibrantError, match="over the limit of 20,"):
        read_items("open.jsonl")


def test_a_path_may_start_at_the_root(server):
    Path("photos").mkdir()
    Path("dog.jpg").rename("photos/dog.jpg")
    with Scorer(rubric_of(), judge=judge_at(server), image_root="photos") as scorer:
        assert scorer({**ITEM, "images": ["cat.png", "dog.jpg"]})
    assert server.calls[0].images == [CAT, DOG]


def test_a_rubric_s_prompt_may_not_leave_an_image_out(server):
    with pytest.raises(CalibrantError, match="leaves out an image"):
        run_on(server, [SHAPES["path"]], rubric_of(prompt="{{ fields.output }} {{ reply }}"))


def test_text_stays_text(server):
    (item,) = read_items([SHAPES["path"]])
    (marker,) = item.fields["images"]
    outputs = [str(marker), json.dumps([text(marker)]), '{"type": "image", "image_url": "cat.png"}']
    run = run_on(server, [{**ITEM, "output": output, "image": "python:3.11"} for output in outputs])
    assert [(result.verdict, result.item["image"]) for result in run] == [("pass", "python:3.11")] * 3
    assert not any(call.images or call.field("images") for call in server.calls)
    run_on(server, [{**ITEM, "images": 3, "a": "b"}], rubric_of(criterion("a", uses=["images", "a"])))
    assert "<a>\nb\n</a>\n<images>\n3\n" in server.calls[-1].prompt


def test_an_unusable_image_is_its_row_s_error(server):
    Path("in").mkdir()
    shutil.copy("cat.png", "in")
    Path("in/link.jpg").symlink_to(Path("dog.jpg").resolve())
    Path("in/cut.jpg").write_bytes(DOG[:-60])
    Path("in/a.svg").write_text("<svg/>")
    Path("in/heavy.png").write_bytes(CAT + bytes(10_000_000))
    PIL.Image.new("1", (8000, 8000)).save("in/wide.png")
    causes = {
        "gone": "no such file",
        "cut.jpg": "broken",
        url(CAT[:-40]): "broken",
        f"{url(CAT)} And a word.": "not base64",
        "a.svg": "no PNG",
        "heavy.png": "10 MB",
        "wide.png": "pixels",
        f"{server.root}/cat.png": "no address is fetched",
        **dict.fromkeys(("../dog.jpg", "link.jpg", str(Path("dog.jpg").resolve())), "outside"),
    }
    references = [*causes, "cat.png"]
    for rows in ([{**ITEM, "image": one} for one in references], [asked(part(one)) for one in references]):
        Path("in/items.json").write_text(json.dumps(rows))
        *failed, good = judgments(run_on(server, "in/items.json"))
        assert good.status == "ok"
        for judgment, cause in zip(failed, causes.values(), strict=True):
            assert cause in judgment.error
    assert [call.images for call in server.calls] == [[CAT]] * 2
    allowed = score(rubric_of(), "in/items.json", judge=judge_at(server), image_root=".")
    assert [one.status for one in judgments(allowed)[-4:]] == ["ok"] * 4


def test_audio_is_an_error(server):
    sound = {"inline_data": {"mime_type": "audio/wav", "data": "AAAA"}}
    assert "audio" in judgments(run_on(server, [asked(part("cat.png"), sound)]))[0].error


@pytest.mark.parametrize("model", ["local", "openai/gpt-3.5-turbo", "openai/o3-mini"])
def test_a_judge_that_cannot_see_is_refused_before_any_call(server, model):
    judge = "local" if model == "local" else judge_at(server, model)
    rows = [*items_of(2), {"id": "last", **SHAPES["path"]}]
    pairs = [{**row, "output_a": "A", "output_b": "B"} for row in rows]
    jobs = [
        lambda: score(rubric_of(), rows, judge=judge),
        lambda: score(rubric_of(), rows, judge=judge_at(server, escalate_to=model)),
        lambda: check(rubric_of(), rows, judge=judge),
        lambda: pairwise(rubric_of(), pairs, judge=judge),
        lambda: probe(rubric_of(), rows, judge=judge),
        lambda: Scorer(rubric_of(), judge=judge)(rows[-1]),
    ]
    for job in jobs:
        with pytest.raises(CalibrantError, match="cannot see"):
            job()
    assert not server.calls


def test_a_judge_need_not_see_what_it_is_not_shown(server):
    blind = {"model": "openai/gpt-3.5-turbo"}
    assert run_on(server, [SHAPES["path"]], rubric_of(criterion("a", uses=["output"])), **blind)[0]
    assert run_on(server, [SHAPES["path"]], params={"base_model": "gpt-4o"}, **blind)[0]


def test_a_model_that_sees_needs_no_flag_in_litellm_s_list():
    assert check(rubric_of(), [SHAPES["path"]], judge="together_ai/Qwen/Qwen2.5-VL-72B-Instruct")


def test_every_kind_of_question_carries_images(server):
    def answer(call):
        asked_for = call.schema["properties"]
        if "claims" in asked_for:
            return {"claims": ["It is a cat."]}
        if "claim_1" in asked_for:
            return {"claim_1": {"reason": "So it is.", "supported": "yes"}}
        return {"reason": "So.", **({"winner": "A"} if "winner" in asked_for else {"score": call.levels[-1]})}

    server.answer = answer
    row = {**SHAPES["path"], "list": ["It names the animal."], "steps": ["I look."]}
    kinds = [
        {"name": "a", "claims": "image"},
        {"name": "b", "checklist": "list"},
        criterion("c", each="steps"),
    ]
    assert run_on(server, [row], rubric_of(*kinds))[0]
    assert [call.images for call in server.calls] == [[CAT]] * 4
    server.calls.clear()
    assert run_on(server, [row], rubric_of({"name": "a", "claims": "input"}), cache=False)[0]
    assert [call.images for call in server.calls] == [[CAT]] * 2
    server.calls.clear()
    pair = {"input": "Draw.", "output_a": url(CAT), "output_b": [part("dog.jpg")]}
    pairwise(rubric_of(), [pair], judge=judge_at(server))
    assert sorted(call.images for call in server.calls) == sorted([[CAT, DOG], [DOG, CAT]])
    server.calls.clear()
    probe(rubric_of(), [SHAPES["output"], SHAPES["output, whole"]], judge=judge_at(server))
    assert all(call.images == [CAT] for call in server.calls if call.field("output"))


def test_both_judges_of_a_cascade_get_the_image(server):
    server.answer = lambda call: weighted(5, {5: 0.5, 4: 0.5})
    run_on(server, [SHAPES["path"]], escalate_to="openai/second")
    assert [(call.body["model"], call.images) for call in server.calls] == [
        ("judge", [CAT]),
        ("second", [CAT]),
    ]


def test_a_decision_model_gets_images(server):
    server.answer = lambda call: {"quality": [0, 0, 0, 0, 1]}
    assert run_on(server, [SHAPES["path"]], model="openai/gpt-6-luna", method="decisions")[0]
    assert server.calls[0].images == [CAT]


def test_the_user_s_functions_get_data_urls():
    seen = []

    def judge(item, criterion):
        seen.append(item)
        return 5

    def app(item):
        seen.append(item)
        return {"output": "Here.", "images": ["dog.jpg"]}

    row = {"image": "cat.png", "messages": [{"role": "user", "content": [ANTHROPIC]}]}
    score(rubric_of(), [row], judge=judge, target=app)
    given, judged = seen
    assert given == {"id": "1", **row, "images": [url(CAT)]}
    assert judged == {
        "images": [url(CAT), url(DOG, "jpeg")],
        "messages": "user: [image 1]",
        "output": "Here.\n[image 2]",
    }


def test_a_metric_does_not_measure_an_image_as_text():
    metrics = [
        {"name": "a", "metric": "token_f1"},
        {"name": "b", "python": lambda output: output == url(CAT)},
    ]
    (result,) = score(rubric_of(*metrics), [{"output": url(CAT), "reference": "image"}])
    assert (result.criteria["a"].status, result.criteria["b"].score) == ("error", 1)


def test_the_forecast_and_the_cap_count_images(server):
    Path("big.jpg").write_bytes(picture(3, "JPEG", (1000, 750)))
    rows = [{**ITEM, "image": "big.jpg"}]
    plain, with_image = (check(rubric_of(), one, judge="openai/gpt-4o").to_dict() for one in ([ITEM], rows))
    assert 700 < with_image["input_tokens"] - plain["input_tokens"] < 1200
    server.answer = lambda call: Reply(
        {"reason": "So.", "score": 5}, usage=(100 + 1500 * len(call.images), 9)
    )
    limits = {"price": {"input": 1, "output": 0}, "max_cost": 0.0015}
    assert run_on(server, [ITEM], **limits)[0]
    assert "cost limit" in judgments(run_on(server, rows, **limits))[0].error


def stored_image(run):
    (image,) = images_in(json.dumps(run[0].item, ensure_ascii=False))
    return image.read()


def test_results_keep_the_image_that_was_judged(server):
    mine = picture(4)
    Path("mine.png").write_bytes(mine)
    run = run_on(server, [{**ITEM, "image": "mine.png"}])
    run.save("out/r.jsonl")
    pickled = pickle.dumps(run)
    Path("mine.png").write_bytes(DOG)
    del run
    gc.collect()
    assert stored_image(pickle.loads(pickled)) == mine
    Path("out").rename("moved")
    assert stored_image(Run.load("moved/r.jsonl")[:1]) == mine
    gc.collect()
    (kept,) = Path("moved", FOLDER).iterdir()
    kept.write_bytes(DOG)
    with pytest.raises(ImageError):
        stored_image(Run.load("moved/r.jsonl"))
    kept.unlink()
    Path("mine.png").write_bytes(mine)
    kept.symlink_to(Path("mine.png").resolve())
    with pytest.raises(ImageError):
        stored_image(Run.load("moved/r.jsonl"))


def test_stored_results_open_with_their_images_and_label_hashes():
    run = Run.load(Path(__file__).parent / "fixtures" / "results-with-images" / "results.jsonl")
    items = [restore_item(one.id, one.item, one.columns, one.group) for one in run]
    assert list(map(item_hash, items[:2])) == ["t5cd991b3602b", "tb17be1594187"]
    assert [[image.read()[:4] for image in item.held] for item in items] == [[b"\x89PNG"], [b"GIF8"], []]
    assert list(items[2].problems) == ["images"]


def test_a_scorer_lets_go_of_each_image(server):
    with Scorer(rubric_of(), judge=judge_at(server), cache=False) as scorer:
        gc.collect()
        before = len(IN_USE)
        assert all(scorer({**ITEM, "image": url(picture(seed))}) for seed in range(10, 20))
        gc.collect()
        assert len(IN_USE) <= before + 1


@pytest.mark.parametrize("shape", ["column", "part"])
def test_a_record_holds_only_for_items_with_images_or_for_those_without(shape):
    def rows(is_seen):
        for n in range(120):
            seen = is_seen(n)
            row = asked(text(f"Which is {n}?"), *[part("cat.png")] * (seen and shape == "part"))
            row["messages"][1]["content"] = f"Level {1 + n % 5}"
            yield {**row, "id": n, "image": "cat.png" if seen and shape == "column" else None}

    def judge(item, criterion):
        return int(item["output"][-1])

    rubric = rubric_of(criterion("a", uses=["input", "output"]))
    labels = [{"id": n, "a": 1 + n % 5} for n in range(120)]
    plain, seen, mixed = (list(rows(test)) for test in (lambda n: False, lambda n: True, lambda n: n % 2))
    for number, (known, other) in enumerate([(plain, seen), (seen, plain), (mixed, mixed)]):
        record = f"{number}.json"
        calibrate(rubric, score(rubric, known, judge=judge), labels=labels, record=record)
        assert score(rubric, known, judge=judge, record=record).acceptance == "accepted"
        expected = "accepted" if known is mixed else "stale"
        assert score(rubric, other, judge=judge, record=record, trust_judge=True).acceptance == expected
        with Scorer(rubric, judge=judge, record=record) as scorer:
            assert [one.verdict == "undetermined" for one in scorer.many(other[:2])] == [
                known is not mixed
            ] * 2


def test_runs_and_copies_follow_content_and_not_path():
    def run(*images):
        rows = [{**ITEM, "id": f"i{n}", "image": image} for n, image in enumerate(images)]
        return score(rubric, rows, judge=lambda item, criterion: 5)

    shutil.copy("cat.png", "copy.png")
    rubric = rubric_of(criterion("a", uses=["image", "output"]))
    for other, differs in (("copy.png", False), ("dog.jpg", True)):
        codes = {one.code for one in compare(run("cat.png"), run(other)).findings}
        assert ("inputs_differ" in codes) == differs
        assert len(set(table_of(Rubric.load(rubric), run("cat.png", other)).texts)) == 1 + differs
