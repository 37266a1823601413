"""A virtual environment for each client, so that none is slowed or helped by another's packages."""

import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "build" / "bench"

_LITELLM, _OPENAI = "litellm==1.115.1", "openai==3.76.1"
PACKAGES = {
    "calibrant": (f"calibrant[cluster] @ {ROOT.as_uri()}", _LITELLM, _OPENAI),
    "litellm": (_LITELLM, _OPENAI),
    "pydantic-evals": ("pydantic-evals==2.82.0", "pydantic-ai-slim[openai]==2.82.0", _OPENAI),
    "autorubric": ("autorubric[typesafe]==1.6.1", _LITELLM, _OPENAI),
    "deepeval": ("deepeval==4.3.1", _OPENAI),
}


@cache
def python_of(name: str) -> Path:
    """Builds the environment if need be. Calibrant is installed afresh from the checkout every time."""
    python, note = FOLDER / name / "bin" / "python", FOLDER / name / "packages.txt"
    wanted = "\n".join(PACKAGES[name])
    if name != "calibrant" and note.exists() and note.read_text() == wanted:
        return python
    if not (uv := shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")):
        sys.exit("The benchmark builds its environments with uv: pip install uv")
    print(f"Installing {name}", file=sys.stderr)
    if not python.exists():
        subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, FOLDER / name], check=True)
    options = ["--quiet", "--compile-bytecode", "--reinstall-package", "calibrant", "--python", python]
    subprocess.run([uv, "pip", "install", *options, *PACKAGES[name]], check=True)
    note.write_text(wanted)
    return python
