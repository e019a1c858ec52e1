"""Drives EELS, the executable specification, through dissent's adapter protocol.

docs/adapters.md specifies the protocol, which runs on standard input and output.
"""

import gc
import sys
from typing import BinaryIO

import ethereum

import wire
from client import Client

PROTOCOL_VERSION = 1
LENGTH_BYTES = 4
# Each EVM word is an object, so by default the collector would run every few instructions.
ALLOCATIONS_PER_COLLECTION = 100_000


def main() -> None:
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    write_frame(replies, [wire.integer(PROTOCOL_VERSION), ethereum.__version__.encode()])
    client = Client()
    while length := int.from_bytes(sys.stdin.buffer.read(LENGTH_BYTES)):
        write_frame(replies, client.handle_batch(wire.decode(sys.stdin.buffer.read(length))))


def write_frame(output: BinaryIO, content: wire.Item) -> None:
    frame = wire.encode(content)
    output.write(len(frame).to_bytes(LENGTH_BYTES) + frame)
    output.flush()


if __name__ == "__main__":
    main()
