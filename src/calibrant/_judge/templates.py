"""The built-in prompts' templates."""

from functools import cache
from typing import Any

from jinja2 import StrictUndefined, Template
from jinja2.sandbox import ImmutableSandboxedEnvironment

from calibrant._bundled import PROMPTS
from calibrant._digest import digest

# With no loader, `include`, `import` and `extends` reach no file.
OPTIONS: dict[str, Any] = {"undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}


@cache
def _source(name: str) -> str:
    return (PROMPTS / name).read_text(encoding="utf-8")


@cache
def _built_in(name: str) -> Template:
    return ImmutableSandboxedEnvironment(**OPTIONS).from_string(_source(name))


def render(name: str, /, **variables: Any) -> str:
    """Render a template of prompts/."""
    return _built_in(name).render(variables)


def templates_hash(*names: str) -> str:
    return digest([_source(name) for name in names])
