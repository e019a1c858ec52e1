"""Runs a node's command, beside a socket that the file in $EXPOSURE asks for once it exists.

Only for a network namespace that the test has made, where 192.0.2.1 is an address of its own.
"""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path


def hold_socket(request_file: Path) -> None:
    while not request_file.exists():
        time.sleep(0.05)
    protocol, action, host = request_file.read_text().split()
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    sock = socket.socket(family, socket.SOCK_STREAM if protocol == "tcp" else socket.SOCK_DGRAM)
    if action == "connect":
        sock.bind(("127.0.0.1", 0))
        sock.connect((host, 53))
    else:
        sock.bind((host, 0))
        if protocol == "tcp":
            sock.listen()
    print(flush=True)
    parent = os.getppid()
    while os.getppid() == parent:
        time.sleep(0.05)


def main() -> None:
    request_file = Path(os.environ["EXPOSURE"])
    if sys.argv[1] == "hold":
        hold_socket(request_file)
        return
    # The holder is a child that has left the node's process group.
    command = [sys.executable, __file__, "hold"]
    holder = subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True)
    if request_file.exists() and holder.stdout:
        holder.stdout.readline()
    os.execvp(sys.argv[1], sys.argv[1:])


main()
