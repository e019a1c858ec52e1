"""Installs requirements.txt into a virtual environment."""

import shutil
import subprocess
import sys
from pathlib import Path

# EELS needs 3.11, and the coincurve that it asks for has no wheels after 3.12.
VERSIONS = ("3.12", "3.11")
PRINT_VERSION = "import sys; print('%d.%d' % sys.version_info[:2])"


def main() -> None:
    venv = Path(sys.argv[1] if len(sys.argv) > 1 else "venv")
    pip = venv / "bin" / "pip"
    if not pip.exists():
        run([suitable_python(), "-m", "venv", "--clear", str(venv)])
    requirements = str(Path(__file__).with_name("requirements.txt"))
    run([str(pip), "install", "--quiet", "--disable-pip-version-check", "-r", requirements])


def suitable_python() -> str:
    for name in [sys.executable, *(f"python{version}" for version in VERSIONS)]:
        # A version manager may put a name on PATH that does not run.
        if shutil.which(name):
            answer = subprocess.run([name, "-c", PRINT_VERSION], capture_output=True, check=False)
            if answer.stdout.decode().strip() in VERSIONS:
                return name
    sys.exit(f"EELS needs Python {' or '.join(VERSIONS)}; install one and put it on PATH")


def run(command: list[str]) -> None:
    """The command has already said why it failed."""
    if status := subprocess.call(command):
        sys.exit(status)


if __name__ == "__main__":
    main()
