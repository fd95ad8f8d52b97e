"""Makes the virtual environment and runs modules in it, using only the standard library."""

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

try:
    import tomllib
except ModuleNotFoundError:
    sys.exit(f"pyconv needs Python 3.11 or later; this is {sys.version.split()[0]}")

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("PYCONV_CACHE") or ROOT / ".cache").resolve()
VENV = ROOT / ".venv"


def find_python(venv: Path) -> Path:
    """Return the interpreter of a virtual environment."""
    return venv / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def provide_venv(venv: Path, requirements: Sequence[str], base: str = sys.executable) -> Path:
    """Return the interpreter of `venv`, after creating it and adding the missing requirements."""
    python = find_python(venv)
    record = venv / "installed.txt"
    if not (python.exists() and record.exists()):
        announce(f"Creating {venv}")
        subprocess.run([base, "-m", "venv", "--clear", venv], check=True)
        record.write_text("")
    installed = set(record.read_text().splitlines())
    if not installed.issuperset(requirements):
        announce(f"Installing {shlex.join(requirements)}")
        install = [str(python), "-m", "pip", "install", "--disable-pip-version-check"]
        subprocess.run([*install, *requirements], check=True)
        record.write_text("\n".join(sorted(installed.union(requirements))))
    return python


def install_dependencies(*extras: str) -> None:
    """Put pyconv's dependencies, and those of the named extras, in the project's environment."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    requirements = list(project["dependencies"])
    for extra in extras:
        requirements += project["optional-dependencies"][extra]
    provide_venv(VENV, requirements)


def run_python(
    module: str, *arguments: str, variables: Mapping[str, str] = {}, in_root: bool = True
) -> None:
    """Run a module in the project's environment, with the work tree's pyconv importable."""
    announce(shlex.join([module, *arguments]))
    search_path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    subprocess.run(
        [find_python(VENV), "-m", module, *arguments],
        cwd=ROOT if in_root else None,
        env={**os.environ, "PYCONV_CACHE": str(CACHE), "PYTHONPATH": search_path, **variables},
        check=True,
    )


def announce(step: str) -> None:
    """Show which step is starting."""
    print(f"==> {step}", flush=True)
