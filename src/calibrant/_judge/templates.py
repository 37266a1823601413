"""Rendering prompts in a sandbox that is strict about undefined names."""

from collections.abc import Callable
from functools import cache
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateSyntaxError
from jinja2.exceptions import SecurityError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from calibrant._bundled import PROMPTS
from calibrant._digest import digest
from calibrant._errors import CalibrantError
from calibrant._judge.sandbox import MeteredSandbox, variables_with_meter

MOST_GROWTH = 1_000_000  # characters that a user's template may add to a prompt

# With no loader, `include`, `import` and `extends` reach no file.
_OPTIONS: dict[str, Any] = {"undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
_SANDBOX = ImmutableSandboxedEnvironment(**_OPTIONS)
_SANDBOX.globals.clear()


@cache
def _source(name: str) -> str:
    return (PROMPTS / name).read_text(encoding="utf-8")


@cache
def _built_in(name: str) -> Template:
    return _SANDBOX.from_string(_source(name))


def render(name: str, /, **variables: Any) -> str:
    """Render a template of prompts/."""
    return _built_in(name).render(variables)


def templates_hash(*names: str) -> str:
    return digest([_source(name) for name in names])


def users_template(source: str, where: str) -> Callable[..., str]:
    """Compile a rubric's own template into a function of its variables."""
    try:
        template = MeteredSandbox(**_OPTIONS).metered(source)
    except (TemplateSyntaxError, RecursionError, SyntaxError, ValueError) as error:
        line = f" on its line {error.lineno}" if isinstance(error, TemplateSyntaxError) else ""
        raise CalibrantError(f"{where}: the template has a mistake{line}: {error}") from None

    def render_users(**variables: Any) -> str:
        room = MOST_GROWTH + 4 * len(variables["item"])
        parts = []
        try:
            for part in template.generate(variables_with_meter(variables, len(variables["item"]))):
                parts.append(part)
                room -= len(part)
                if room < 0:
                    raise SecurityError(f"a template cannot add over {MOST_GROWTH:,} characters")
        except Exception as error:  # a filter that is misused can raise anything
            cause = "it cannot use other files" if "no loader" in str(error) else str(error).rstrip(".")
            raise CalibrantError(
                f"{where}: the template cannot be rendered: {cause}. It has {', '.join(variables)}."
            ) from None
        return "".join(parts)

    return render_users
