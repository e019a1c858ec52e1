"""Points requirements.txt at another release of EELS, or at a checkout."""

import argparse
import re
from pathlib import Path

REQUIREMENTS = Path("requirements.txt")
EELS = "ethereum-execution"
CODEC = "rusty-rlp"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--release")
    source.add_argument("--checkout", type=Path)
    arguments = parser.parse_args()

    pins = dict(re.findall(r"^([\w-]+)==(\S+)$", REQUIREMENTS.read_text(), re.MULTILINE))
    pinned = pins.pop(EELS)
    # Earlier releases fit the lock, and so stay reproducible. Others may need newer packages.
    if arguments.checkout or version_numbers(arguments.release) > version_numbers(pinned):
        pins = {CODEC: pins[CODEC]}
    eels = (
        f"--editable {arguments.checkout.as_uri()}"
        if arguments.checkout
        else f"{EELS}=={arguments.release}"
    )
    lines = [eels, *(f"{name}=={version}" for name, version in pins.items())]
    REQUIREMENTS.write_text("\n".join(lines) + "\n")


def version_numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


if __name__ == "__main__":
    main()
