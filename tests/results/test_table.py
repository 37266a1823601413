import pytest

from calibrant import gate
from tests.runs import make_run


def figure(rows):
    return make_run(rows).to_dict()["pass_rate"]


def rows(count=10):
    return [{"input": f"Q{n}", "output": f"A{n}", "quality": 3 if n else 1} for n in range(count)]


def test_copies_under_other_ids_do_not_narrow_the_interval():
    copies = [{**row, "output": f" {row['output']}\n", "time": day} for day in range(30) for row in rows()]
    assert figure(copies) == pytest.approx(figure(rows()))
    assert gate(make_run(copies), min_pass_rate=0.8).decision == "inconclusive"


def test_copies_of_whole_conversations_do_not_narrow_it_either():
    def conversations(copy):
        return [{**row, "group": f"{copy}-{n // 2}"} for n, row in enumerate(rows())]

    assert figure([*conversations("a"), *conversations("b")]) == pytest.approx(figure(conversations("a")))


def test_one_reply_to_many_questions_is_no_copy():
    assert figure([{**row, "output": "Sorry."} for row in rows()]) == figure(rows())


def test_a_common_turn_does_not_make_all_conversations_one():
    turns = [{**row, "group": str(n // 9)} for n, row in enumerate(rows(450))]
    thanks = [{"input": "Thanks!", "output": "Welcome.", "quality": 3, "group": str(n)} for n in range(50)]
    assert figure(turns + thanks)["low"] > 0.85
