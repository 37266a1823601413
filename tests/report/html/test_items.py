"""What the run and comparison pages hold of their items, errors and slices."""

import random
import re
from pathlib import Path

import pytest

from calibrant import compare, gate, score
from calibrant._results.judgment import Judgment
from tests.report.html.pages import data_of, part, words, written
from tests.runs import ERROR, QUALITY, make_run
from tests.test_images import picture


def differences(*pairs):
    """For each pair of replies, the spans that the page marks in each."""
    base, new = (
        make_run({"quality": 3 - 2 * side, "output": pair[side]} for pair in pairs) for side in (0, 1)
    )
    return [item["differences"].get("output") for item in data_of(written(compare(base, new)))["items"]]


def test_the_words_that_differ_are_marked_in_any_script(workdir):
    expected = {
        ("It costs 10 dollars, not more.", "It costs 100 dollars, not more."): (["10"], ["100"]),
        ("退款将在三十天内到账。", "退款将在七个工作日内到账。"): (["三十天"], ["七个工作日"]),
        ("ฉันชอบกินข้าวผัดที่ร้านนี้มาก", "ฉันชอบกินก๋วยเตี๋ยวที่ร้านนี้มาก"): (["ข้าวผัด"], ["ก๋วยเตี๋ยว"]),
        ("मुझे हिंदी किताबें पसंद हैं।", "मुझे उर्दू किताबें पसंद हैं।"): (["हिंदी"], ["उर्दू"]),
        ("if ready:\n  go()\n  stop()", "if ready:\n  go()\nstop()"): (["  "], []),
        ("Yes, we do.", "Yes, we do. " + "And more. " * 9): ([], [("And more. " * 9).strip()]),
        ("Ask THE US, Now.", "ask the us , now ."): (
            ["Ask", "THE", "US", "Now"],
            ["ask", "the", "us", " ", "now", " "],
        ),
        ("rm -r /tmp/a", "rm -r / tmp/b"): (["a"], [" ", "b"]),
        ("One line.", "One\nline."): ([], []),
        ("The shop is open at nine.", "I cannot help with the request."): None,
        ("", "Anything."): None,
    }
    for (pair, marked), spans in zip(expected.items(), differences(*expected), strict=True):
        found = spans and tuple(
            [text[a:b] for a, b in own] for text, own in zip(pair, spans.values(), strict=True)
        )
        assert found == marked


def test_what_is_left_unmarked_is_the_same_in_both_replies(workdir):
    draw = random.Random(0)
    signs = [*(f"word{n} " for n in range(200)), *"的一是不了。. \n😀*", "e\u0301 "]
    pairs = []
    for length in [*range(20, 400, 10), 20_000]:
        base = draw.choices(signs, k=length)
        new = [draw.choice(["", "other ", f"{one}new "]) if draw.random() < 0.05 else one for one in base]
        pairs.append(("".join(base), "".join(new) + " end"))
    for pair, spans in zip(pairs, differences(*pairs), strict=True):
        rests = []
        for text, own in zip(pair, spans.values(), strict=True):
            edges = [0, *(edge for span in own for edge in span), len(text)]
            assert edges == sorted(edges)
            rests.append(
                "".join("".join(text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True)).split())
            )
        assert rests[0] == rests[1]
    assert len(rests[0]) > 0.9 * len("".join(pair[0].split()))


def test_errors_are_grouped_by_cause_and_add_up(cli):
    remedy = "steps to judge, which is past the limit of 500. " + "That is too many. " * 12 + "Split the item"
    errors = [f"the item has {600 + n:,} {remedy}" for n in range(11)] + [*"aabbcd"]
    errors.append(f"the item has 1 {remedy.replace('steps', 'step')}")
    run = make_run(map(Judgment.failed, errors), acceptance="none")
    causes = run.to_dict()["criteria"]["quality"]["causes"]
    assert causes == {f"the item has … {remedy}": 12, "a": 2, "b": 2, "other causes": 2}
    assert f"12 × the item has … {remedy} 2 × a 2 × b 2 × other causes" in words(written(run))
    run.save("run.jsonl")
    assert f"12 errors: the item has … {remedy}" in " ".join(
        cli("gate", "run.jsonl", "--min-pass-rate", 0.5).stdout.split()
    )


def shops(passes):
    return make_run(
        {"quality": 3 if n < passes(shop) else 1, "shop": shop} for shop in range(1, 13) for n in range(30)
    )


def test_the_worst_slice_comes_first(workdir):
    base, new = shops(lambda _: 30), shops(lambda shop: 0 if shop == 7 else 13 - shop)
    held = gate(new, min_pass_rate=0.9, by="shop")
    page = written(held)
    assert "#verdict=fail&amp;by.shop=7" in page
    assert re.findall(r"shop=(\d+)", part(page, "minimums"))[:3] == ["7", "12", "11"]
    assert list(new.to_dict(by="shop")["slices"]["shop"]) == [str(shop) for shop in range(1, 13)]
    page = written(compare(base, new, by="shop"))
    for section in ("decision", "slices"):
        assert [*dict.fromkeys(re.findall(r"shop is (\d+)", part(page, section)))][:3] == ["7", "12", "11"]
    assert "next-command" not in page.partition("<body>")[2]  # it would write this page again


def test_long_names_of_slices_are_told_apart(cli):
    long = "a name that goes on " * 6
    make_run({"quality": 1, "desk": f"{long}{desk} {long}"} for desk in "AB" * 9).save("run.jsonl")
    lines = cli("gate", "run.jsonl", "--by", "desk", "--min-pass-rate", 0.5).stdout.splitlines()
    assert len({line for line in lines if line.startswith("a name")}) == 2


@pytest.mark.parametrize(("fall", "shown"), [(0.003, "-0.003"), (0.00001, "+0.00")])
def test_no_difference_reads_as_minus_zero(workdir, fall, shown):
    base, new = (
        make_run([value] * 9, [{"name": "true", "claims": "context"}]) for value in (0.9, 0.9 - fall)
    )
    assert f"9 items no clear change {shown} [" in part(written(compare(base, new)), "differences")


def test_a_hold_for_errors_is_explained_and_leads_to_them(workdir):
    page = written(compare(make_run([3] * 40), make_run([3] * 25 + [ERROR] * 15)))
    assert "15 with errors errors may hide a drop" in part(page, "differences")
    assert 'href="#change=unknown"' in page


def test_a_rise_that_is_not_believed_is_not_called_no_change(workdir):
    text = part(written(compare(make_run([1] * 60), make_run([3] * 40))), "differences")
    assert "40 items possibly better +100.0 [" in text


def test_each_image_is_held_once_and_the_page_has_a_limit(write, monkeypatch):
    monkeypatch.setattr("calibrant._report.html.images._ROOM", 150_000)
    for n in range(5):
        Path(f"{n}.png").write_bytes(picture(n, size=(300 + n, 300) if n < 4 else (9, 9)))
    items = [{"id": n, "image": f"{min(n, 4)}.png", "output": f"Text {n}"} for n in range(9)]
    scores = [{"id": n, "quality": 1 if n > 2 else 3} for n in range(9)]
    page = written(
        score(
            {"name": "art", "criteria": [QUALITY]}, write("items.jsonl", items), scores=scores, judge_name="j"
        )
    )
    images = {name.partition("-")[2]: image for name, image in data_of(page)["images"].items()}
    assert (page.count("data:image/png"), [*images["9x9.png"]]) == (1, ["src"])
    assert "smaller copy" in images["303x300.png"]["problem"]  # that of a failure comes first
    assert [*images["302x300.png"]] == ["problem"]
