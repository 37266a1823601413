"""A rater at the labelling page. The page's clock stands still, so only `pause` lets time go by."""

import csv
from pathlib import Path

LEVELS = {1: "Wrong.", 2: "Partly right.", 3: "Right."}
ACCURACY = {"name": "accuracy", "question": "Is it right?", "levels": LEVELS}
CLARITY = {"name": "clarity", "question": "Is it clear?", "levels": LEVELS}
CLAIMS = {"name": "faithful", "claims": "context"}
CHECKLIST = {"name": "covers", "checklist": "points"}
IDS = "tuemy"  # in the order in which the seed 0 draws them

# Playwright's own waits poll, which would double the time that these tests take.
_UNTIL_ANSWERED = """() => new Promise((resolve) => {
    const check = () => document.body.classList.contains("waiting") || resolve();
    new MutationObserver(check).observe(document.body, { attributes: true });
    check();
})"""


def rows_of(count, **fields):
    points = [f"Entry {n}" for n in range(1, 15)]
    usual = {"input": "Why?", "context": "A fact.", "points": points}
    return [{"id": id, "output": f"Reply {id}", **usual, **fields} for id in IDS[:count]]


def wait_for_server(page):
    page.evaluate(_UNTIL_ANSWERED)


def pause(page):
    """As long as it takes to read an item."""
    wait_for_server(page)
    page.clock.run_for(600)


def stop_clock(page):
    page.clock.install(time=0)
    page.clock.pause_at(1000)


def visit(page, url):
    page.goto(url)
    pause(page)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        pause(page)


def rush(page, *keys):
    """With no time to read between the keys."""
    for key in keys:
        page.keyboard.press(key)
        wait_for_server(page)
    pause(page)


def click(page, selector):
    page.click(selector)
    pause(page)


def saved(*columns):
    if not Path("labels.csv").exists():
        return []
    with Path("labels.csv").open(newline="", encoding="utf-8-sig") as file:
        return [tuple(row.get(column) for column in columns) for row in csv.DictReader(file)]
