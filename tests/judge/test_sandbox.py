"""A rubric's own template is stopped at a limit, and below it renders as plain Jinja does."""

import jinja2
import pytest

from calibrant import CalibrantError
from calibrant._judge.sandbox import users_template
from tests.judging import rubric_of

TEXT = "First <b>line</b>.\n\tSecond line, at https://example.com.\n"
VARIABLES = {"item": TEXT, "fields": {"output": TEXT}, "criterion": {"levels": {1: "Bad.", 2: "Good."}}}
BIG = '{% set big = "x" * 100000 %}'


def doubling(expression, start='"x"'):
    return f"{{% set a = {start} %}}" + f"{{% set a = {expression} %}}" * 40


COSTLY = {
    "loops": BIG + "{% for a in big %}{% for b in big %}{% endfor %}{% endfor %}",
    "skipping loops": BIG + "{% for a in big %}{% for b in big if false %}{% endfor %}{% endfor %}",
    "recursion": "{% macro f(n) %}{% if n %}{{ f(n - 1) ~ f(n - 1) }}{% endif %}{% endmacro %}{{ f(60) }}",
    "capture": BIG + "{% set all %}{% for a in big %}{{ big }}{% endfor %}{% endset %}",
    "search": BIG + '{% for a in big %}{% if "y" in big %}{% endif %}{% endfor %}',
    "tilde": doubling("a ~ a"),
    "plus": doubling("a + a"),
    "lists": doubling("[a, a]"),
    "squares": doubling("a * a", 3),
    "center": '{% set pad = "x" | center(900000000) %}',
    "constant": '{{ "x" | center(width=900000000) | length }}',
    "mapped": '{{ ["x"] | map("center", 900000000) | list | length }}',
    "ljust": '{% set pad = "x".ljust(900000000) %}',
    "percent": '{% set pad = "%900000000s" % "x" %}',
    "star": '{% set pad = "%*s" | format(900000000, "x") %}',
    "format": '{% set pad = "{:900000000}".format("x") %}',
    "nested format": '{% set pad = "{:{}{}}".format("x", "90000", "0000") %}',
    "precision": '{% set pad = "{:.900000000f}".format(1.0) %}',
    "indent": '{% set pad = "a\nb" | indent(900000000) %}',
    "tojson": "{% set pad = [1] | tojson(900000000) %}",
    "tabs": '{% set pad = "\t".expandtabs(900000000) %}',
    "replace": BIG + '{% set pad = big | replace("x", big) %}',
    "join": BIG + "{% set pad = big.join(big | reverse) %}",
    "join filter": '{% set pad = ("x" * 1000) | select | join("y" * 100000) %}',
    "batch": '{% set pad = "x" | batch(900000000, 0) | list %}',
    "slice": '{% set pad = "x" | slice(900000000) | list %}',
    "round": '{{ 1.5 | round(900000000, "ceil") }}',
    "wordwrap": '{% set pad = ("x" * 150000) | wordwrap(1) %}',
}


@pytest.mark.parametrize("source", COSTLY.values(), ids=COSTLY)
def test_costly_work_is_refused(monkeypatch, source):
    monkeypatch.setattr("calibrant._judge.sandbox.MOST_STEPS", 20_000)
    with pytest.raises(CalibrantError, match="past the limit of"):
        users_template(source, "r.yaml")(**VARIABLES)


def test_check_names_the_limit(cli, write):
    done = cli("check", write("r.yaml", rubric_of(prompt=COSTLY["loops"] + "{{ item }}")))
    assert done.exit_code == 2 and "limit of 1,000,000 steps" in done.stderr


ORDINARY = """
{% macro row(level, anchor="") %}{{ "%2d" | format(level) }}: {{ anchor | upper }}{{ caller() }}{% endmacro %}
{% for level, anchor in criterion.levels.items() | reverse if level is odd or level in (2, 3) %}
  {% set mark = loop.cycle("*", "-") %}
  {% call row(level, anchor=anchor) %}{{ mark ~ loop.index }}{% endcall %}{{ "," if not loop.last }}
{% else %}None{% endfor %}
{% set a, b = fields.output.splitlines() %}{{ a[:5] }}
{{ b | trim | replace("line", "row") | indent(2, true) }}
{{ "{:>{}} {x:.2f}".format("a", 4, x=1 / 3) }} {{ "%s%%" % 5 }} {{ 7 % 4 + 2 * 3 }}
{{ "-" * 10 }} {{ 2.55 | round(1) }}
{{ criterion.levels | tojson(indent=2) }} {{ criterion.levels.values() | map("lower") | join("; ") }}
{{ fields.context | default("none") }} {{ fields.get("input", "?") }} {{ fields.context is defined }}
{{ item | striptags | wordwrap(12) | urlize }} {{ item.split() | batch(3, "") | list }} {{ [1, 2] | sum }}
{% set kept | title %}{{ {"a": (1, 2)} }} <i>{% endset %}{{ kept }}
{{ ", ".join(item.split() | select("ne", "at")) }}
{% autoescape true %}<p>{{ item }} {{ item ~ ("<" | safe) }}</p>{% endautoescape %}
{% for part in [[1, [2]], 3] recursive %}{{ loop(part) if part is iterable else part }}{% endfor %}
{% block end %}{% filter upper %}end {% raw %}{{ }}{% endraw %}{% endfilter %}{% endblock %}{{ self.end() }}
{% with n = item | length %}{{ 1 < n < 1000 }}{% endwith %}
"""


def test_an_ordinary_template_renders_as_without_the_meter():
    plain = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    assert users_template(ORDINARY, "r.yaml")(**VARIABLES) == plain.from_string(ORDINARY).render(VARIABLES)


def test_the_limits_grow_with_the_item():
    text = "A line of a long document.\n" * 20_000
    source = "{% for line in fields.output.splitlines() %}{{ loop.index }}. {{ line | trim }}\n{% endfor %}"
    assert "\n20000. A line" in users_template(source, "r.yaml")(item=text, fields={"output": text})
