import sqlite3
from contextlib import closing

import pytest

from calibrant import metrics
from calibrant._errors import CalibrantError
from tests.metrics.binding import bind

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"


@pytest.fixture
def shop(tmp_path):
    path = tmp_path / "shop #1.db"
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "CREATE TABLE sale(city, total);"
            "INSERT INTO sale VALUES ('Oslo', 0.1), ('Lima', 0.2), ('Oslo', 0.3), (NULL, 4);"
        )
    return path


@pytest.mark.parametrize(
    ("output", "reference", "score"),
    [
        ("select CITY as c from sale order by total desc;", "SELECT city FROM sale", 1),
        ("```sql\nSELECT city FROM sale\n```", "SELECT city FROM sale", 1),
        ("SELECT DISTINCT city FROM sale", "SELECT city FROM sale", 0),
        ("SELECT city FROM sale ORDER BY total DESC", "SELECT city FROM sale ORDER BY total", 0),
        ("SELECT city FROM sale ORDER BY 1", "SELECT city FROM (SELECT * FROM sale ORDER BY total)", 1),
        (
            "SELECT city FROM sale ORDER BY 1",
            "SELECT city FROM sale WHERE total != 'order by' -- order by",
            1,
        ),
        ("SELECT 0.1 + 0.2", "SELECT 0.3", 1),
        ("SELECT 4.0", "SELECT count(*) FROM sale", 1),
        ("SELECT 9007199254740993", "SELECT 9007199254740992", 0),
        ("SELECT value FROM json_each('[4]')", "SELECT 4", 1),
        ("SELECT total, city FROM sale", "SELECT city, total FROM sale", 0),
        ("SELECT 2", ["SELECT 1", "SELECT 2"], 1),
        ("SELECT nothing FROM sale", "SELECT city FROM sale", 0),
        ("SELECT 1; SELECT 1", "SELECT 1", 0),
        ("-- no idea", "SELECT city FROM sale WHERE 0", 0),
        ("", "SELECT city FROM sale WHERE 0", 0),
        (ENDLESS.format("i"), "SELECT 1", 0),
    ],
)
def test_queries_match_by_their_rows(shop, output, reference, score):
    assert metrics.sql_match(output, reference, shop) == score


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM sale RETURNING 1",
        "DROP TABLE sale",
        "ATTACH '{}' AS a",
        "VACUUM INTO '{}'",
        "PRAGMA user_version = 1",
    ],
)
def test_a_query_writes_nothing(shop, query):
    before = shop.read_bytes()
    assert metrics.sql_match(query.format(shop.with_name("new.db")), "SELECT 1", shop) == 0
    assert shop.read_bytes() == before
    assert list(shop.parent.iterdir()) == [shop]


def test_a_slow_query_or_a_broken_reference_is_an_error(shop, measure):
    options = {"database": shop.name, "timeout": 0.2}
    slow = measure("sql_match", options, shop.parent, output=ENDLESS.format("max(i)"), reference="SELECT 1")
    assert "ran past its limit of 0.2 s" in slow.error
    broken = measure("sql_match", options, shop.parent, output="SELECT 1", reference="SELECT * FROM sales")
    assert broken.error == "the reference query failed: no such table: sales"


def test_the_database_is_checked_when_bound_and_marks_the_variant(shop):
    shop.with_name("notes.txt").write_text("not a database" * 20)
    for name, message in [("none.db", "there is no database"), ("notes.txt", "cannot be read as SQLite")]:
        with pytest.raises(CalibrantError, match=message):
            bind("sql_match", {"database": name}, folder=shop.parent)
    before = bind("sql_match", {"database": shop.name}, folder=shop.parent).variant
    with closing(sqlite3.connect(shop)) as database:
        database.executescript("DELETE FROM sale")
    assert bind("sql_match", {"database": shop.name}, folder=shop.parent).variant != before
