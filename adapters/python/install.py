"""Installs the requirements.txt of the current folder into a virtual environment."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

PRINT_VERSION_AND_PATH = "import sys; print('%d.%d' % sys.version_info[:2], sys.executable)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("versions", nargs="+", help="the Pythons that will do, such as 3.12")
    parser.add_argument("--venv", type=Path, default=Path("venv"))
    arguments = parser.parse_args()

    pip = arguments.venv / "bin" / "pip"
    if not pip.exists():
        run([suitable_python(arguments.versions), "-m", "venv", "--clear", str(arguments.venv)])
    run([str(pip), "install", "--quiet", "--disable-pip-version-check", "-r", "requirements.txt"])


def suitable_python(versions: list[str]) -> str:
    for name in filter(shutil.which, [sys.executable, *(f"python{it}" for it in versions)]):
        # pyenv puts each of its Pythons on PATH, but runs only the one that this names.
        environment = {**os.environ, "PYENV_VERSION": name.removeprefix("python")}
        output = subprocess.run(
            [name, "-c", PRINT_VERSION_AND_PATH],
            capture_output=True,
            text=True,
            env=environment,
            check=False,
        )
        version, _, path = output.stdout.strip().partition(" ")
        if version in versions:
            return path
    sys.exit(f"this needs Python {' or '.join(versions)}; install one and put it on PATH")


def run(command: list[str]) -> None:
    """The command has already said why it failed."""
    if status := subprocess.call(command):
        sys.exit(status)


if __name__ == "__main__":
    main()
