"""One JSON value for each line, as docs/adapters.md describes."""

import json
import sys
from typing import Any

Json = dict[str, Any]


def send(value: Json) -> None:
    print(json.dumps(value), flush=True)


def receive() -> Json:
    line = sys.stdin.readline()
    if not line:
        sys.exit()
    value: Json = json.loads(line)
    return value


def to_hex(data: bytes) -> str:
    return f"0x{bytes(data).hex()}"


def from_hex(text: str) -> bytes:
    return bytes.fromhex(text[2:])
