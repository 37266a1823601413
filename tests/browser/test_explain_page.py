from calibrant import explain
from tests.authoring.test_explain import by_keyword, planted
from tests.browser.conftest import HOSTILE
from tests.browser.reports import SCREENS, check_access, listed, printed, show
from tests.judging import judge_at


def test_the_page_opens_with_the_modes_and_each_leads_to_its_failures(page, server, workdir):
    def describe_badly(call):
        reply = by_keyword(call)
        return {"does": f"RUDE {HOSTILE}"} if reply == {"does": "RUDE"} else reply

    server.answer = describe_badly
    new = planted(4, RUDE=12, WRONG=2, ODD=1, columns=lambda number: {"team": ("a", HOSTILE)[number % 2]})
    show(page, explain(planted(19), new, judge=judge_at(server), by="team"), workdir / "modes.html")

    assert page.locator("#modes h2").all_inner_texts() == ["Insults", "Wrong sum", "Other"]
    first = page.locator("#modes .card").first
    assert all(words in first.inner_text() for words in ("80%", HOSTILE, "It grew"))
    for screen in SCREENS:
        page.set_viewport_size(screen)
        assert first.locator(".big").bounding_box()["y"] < screen["height"] / 2
    check_access(page)
    page.get_by_role("link", name="2 failures", exact=True).click()
    page.get_by_text("Items 1 to 2 of 2").first.wait_for()
    assert listed(page) == ["i12", "i13"]
    paper = printed(page)
    assert not [words for words in ("Wrong sum", "80%", "by team", "unchecked") if words not in paper]
