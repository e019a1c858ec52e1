"""A real Geth node behind a proxy that gives it one flaw, for the devp2p lane.

Usage: flawed_node.py FLAW MEMORY NODE_COMMAND...

MEMORY is a folder that all nodes of a test share, for flaws that show only once.
"""

import json
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Forward = Callable[[Json], Json]

SYNCING = {"status": "SYNCING", "latestValidHash": None, "validationError": None}
OTHER_HASH = "0x" + "11" * 32

flaw, memory, command = sys.argv[1], Path(sys.argv[2]), sys.argv[3:]
heads: list[str] = []
handed: set[str] = set()
asked: set[tuple[bool, str]] = set()
has_stopped = threading.Event()


def first_time() -> bool:
    try:
        (memory / "shown").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def error(code: int) -> Json:
    return {"error": {"code": code, "message": "spoiled"}}


def judge_block(call: Json, forward: Forward) -> Json:
    """Answers newPayload and forkchoiceUpdated."""
    is_payload = call["method"].startswith("engine_newPayload")
    block = call["params"][0]["blockHash" if is_payload else "headBlockHash"]

    def answer(status: Json) -> Json:
        return {"result": status if is_payload else {"payloadStatus": status, "payloadId": None}}

    if not is_payload and block not in heads:
        heads.append(block)
    is_new = not heads or block != heads[0]
    if flaw == "stops-following" and len(heads) > 2:
        return answer(SYNCING)
    if flaw == "stops-once" and len(heads) > 4 and (has_stopped.is_set() or first_time()):
        has_stopped.set()
        return answer(SYNCING)
    if flaw == "freezes-once" and (has_stopped.is_set() or (is_new and first_time())):
        has_stopped.set()
        time.sleep(3600)
    if flaw == "never-syncs" and not is_payload and is_new and block not in handed:
        return answer(SYNCING)
    if flaw == "refuses-to-build" and not is_payload and call["params"][1]:
        return error(-38003)
    is_known = is_payload or block in handed
    if flaw == "times-out-at-first" and is_known and (is_payload, block) not in asked:
        asked.add((is_payload, block))
        time.sleep(0.5)
        return error(-32002)
    if flaw == "hangs" and is_new:
        time.sleep(3600)
    if flaw == "panics-once" and is_new and first_time():
        panic = "thread 'engine' panicked at src/engine.rs:7:1:\nspoiled"
        print(panic, file=sys.stderr, flush=True)

    reply = forward(call)
    status = reply.get("result", {})
    status = status.get("payloadStatus", status)
    if status.get("status") == "VALID" and is_new:
        if is_payload:
            handed.add(block)
        spoiled = {
            "rejects-valid": answer({"status": "INVALID", "validationError": "spoiled"}),
            "accepted-head": reply if is_payload else answer({"status": "ACCEPTED"}),
            "never-reorgs": reply if is_payload else error(-38006),
        }
        return spoiled.get(flaw, reply)
    if status.get("status") == "INVALID":
        if flaw == "accepts-once" and first_time():
            return answer({"status": "VALID", "latestValidHash": block})
        if flaw == "drops-the-call":
            raise ConnectionAbortedError
        spoiled = {
            "invalid-params": error(-32602) if is_payload else reply,
            "internal-error": error(-32603),
            "syncs-for-ever": answer(SYNCING),
            "wrong-latest-valid": answer(status | {"latestValidHash": heads[0]}),
            "null-latest-valid": answer(status | {"latestValidHash": None}),
        }
        return spoiled.get(flaw, reply)
    return reply


def respond(call: Json, forward: Forward) -> Json:
    method = call["method"]
    if method.startswith(("engine_newPayload", "engine_forkchoiceUpdated")):
        return judge_block(call, forward)
    reply = forward(call)
    if method.startswith("engine_getPayloadV") and "error" in reply:
        return {"has-any-payload": {"result": {}}, "wrong-code": error(-32603)}.get(flaw, reply)
    if method.startswith("engine_getPayloadV"):
        field = {"built-hash": "blockHash", "built-randao": "prevRandao"}.get(flaw)
        reply["result"]["executionPayload"] |= {field: OTHER_HASH} if field else {}
    if method == "eth_getProof" and flaw == "wrong-state-once" and first_time():
        reply["result"]["nonce"] = "0x63"
    return reply


def proxy(port: int, target: int) -> None:
    class Handler(BaseHTTPRequestHandler):
        def forward(self, call: Json) -> Json:
            headers = {"Content-Type": "application/json"}
            headers["Authorization"] = self.headers.get("Authorization", "")
            url, body = f"http://127.0.0.1:{target}", json.dumps(call).encode()
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            reply: Json = json.load(opener.open(urllib.request.Request(url, body, headers)))
            return reply

        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            calls = body if isinstance(body, list) else [body]
            replies = [respond(call, self.forward) | {"id": call["id"]} for call in calls]
            if flaw == "forgets-blocks" and calls[0]["method"] == "eth_getProof":
                self.forward(calls[0] | {"method": "debug_setHead", "params": ["0x0"]})
            answer = json.dumps(replies if isinstance(body, list) else replies[0]).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(answer)))
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(answer)

        def log_message(self, *_: object) -> None:
            pass

    while socket.socket().connect_ex(("127.0.0.1", target)):
        time.sleep(0.02)
    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()


for flag in ("--http.port", "--authrpc.port"):
    place = command.index(flag) + 1
    with socket.create_server(("127.0.0.1", 0)) as free:
        ports = int(command[place]), free.getsockname()[1]
    command[place] = str(ports[1])
    threading.Thread(target=proxy, args=ports, daemon=True).start()
command[command.index("--http.api") + 1] += ",debug"
sys.exit(subprocess.run(command, check=False).returncode)
