"""A real node behind a proxy that spoils one kind of answer, or one stop or start.

Usage: two_faced_node.py FLAW FOLDER NODE_COMMAND...

A flaw that ends in -once shows in one process only, of all those that are given the same FOLDER.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT_FLAGS = {"--http-port", "--engine-port", "--http.port", "--authrpc.port"}
SYNCING = {"status": "SYNCING", "latestValidHash": None}
INTERNAL_ERROR = {"code": -32603, "message": "no trie node"}

name, folder, command = sys.argv[1], Path(sys.argv[2]), sys.argv[3:]
flaw = name.removesuffix("-once")
restarts = len(list(Path().glob("start-*")))
Path(f"start-{restarts}").touch()
payloads: list[dict] = []
lists: list[str] = []
finals: list[dict] = []


def has(wanted: str) -> bool:
    if flaw != wanted or flaw == name:
        return flaw == wanted
    try:
        (folder / "flaw-shown").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def heights() -> list[int]:
    return [int(payload["blockNumber"], 16) for payload in payloads]


def spoil_rejection(payload: dict, reply: dict) -> None:
    if has("aborts"):
        os.abort()
    if has("hangs"):
        threading.Event().wait()
    if has("accepts"):
        reply["result"] = {"status": "VALID", "latestValidHash": payload["blockHash"]}
    if has("never-rejects"):
        reply["result"] = SYNCING
    if has("wrong-latest-valid"):
        reply["result"]["latestValidHash"] = payloads[0]["blockHash"]
    if has("internal-error"):
        del reply["result"]
        reply["error"] = INTERNAL_ERROR


def spoil_forkchoice(result: dict) -> None:
    is_healing = max(heights(), default=0) > 4
    stalls = {
        "stalls-after-faults": restarts == 1,
        "stalls-after-stop": restarts == 2,
        "stalls-when-handed": restarts == 0 and heights()[0:1] == [1],
        "stalls-when-syncing": restarts == 0 and heights()[0:1] != [1],
    }
    if is_healing and stalls.get(flaw):
        result["payloadStatus"] = SYNCING
    if is_healing and restarts and has("refuses-the-head"):
        result["payloadStatus"] = {"status": "INVALID", "validationError": "no state"}
    if finals and has("accepts-a-head"):
        result["payloadStatus"] = {"status": "ACCEPTED"}


def spoil_read(method: str, params: list, reply: dict) -> None:
    result = reply["result"]
    lies_about_state = {
        "forgets-state": restarts == 1,
        "forgets-state-in-last-stop": restarts == 2,
        "syncs-badly": restarts == 0 and 1 not in heights(),
        "minds-order": restarts == 0 and heights().count(max(heights(), default=0)) > 1,
    }
    if method == "eth_getProof" and lies_about_state.get(flaw) and has(flaw):
        result["nonce"] = "0x63"
    if method == "eth_getTransactionByHash" and restarts and has("loses-its-index"):
        reply["result"] = None
    if method == "eth_call" and len(result) > 2 + 64 and has("tears-reads"):
        reply["result"] = result[:-64]
    if method == "eth_call" and params[1] == "latest":
        lists.append(result)
        if len(lists) % 2 == 0 and has("reads-stale"):
            reply["result"] = lists[0]
    if method == "eth_call" and isinstance(params[1], dict) and lists and has("ignores-the-hash"):
        reply["result"] = lists[-1]
    if method == "eth_getBlockByNumber" and params[0] == "latest" and finals:
        if has("drops-finality"):
            result["hash"] = payloads[0]["parentHash"]
        if has("unknown-head"):
            result["hash"] = "0x" + "11" * 32
        if has("no-head"):
            reply["result"] = None


def spoil(call: dict, reply: dict) -> dict:
    method, params, result = call["method"], call["params"], reply.get("result")
    if method.startswith("engine_getPayloadV"):
        if has("has-any-payload"):
            return {"id": reply["id"], "result": {"executionPayload": payloads[0]}}
        if has("wrong-code"):
            reply["error"] = INTERNAL_ERROR
    elif result and method.startswith("engine_newPayload"):
        payloads.append(params[0])
        if result["status"] == "INVALID":
            spoil_rejection(params[0], reply)
    elif result and method.startswith("engine_forkchoice"):
        if int(params[0]["finalizedBlockHash"], 16):
            finals.append(call)
        spoil_forkchoice(result)
    elif result:
        spoil_read(method, params, reply)
    return reply


def proxy(port: int, target: int) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            request = urllib.request.Request(f"http://127.0.0.1:{target}", body, dict(self.headers))
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            calls, replies = json.loads(body), json.load(opener.open(request))
            if isinstance(calls, list):
                answer = json.dumps([spoil(calls[0], reply) for reply in replies]).encode()
            else:
                answer = json.dumps(spoil(calls, replies)).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(answer)))
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(answer)

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        def handle_error(self, *_: object) -> None:
            """A traceback, for a call that met a node on its way down, would read as a crash."""

    while socket.socket().connect_ex(("127.0.0.1", target)):
        time.sleep(0.02)
    Server(("127.0.0.1", port), Handler).serve_forever()


def lose_the_state() -> None:
    """Geth then has only genesis, and syncs a long chain by snap."""
    shutil.rmtree("data")
    geth = command[: command.index("--config")]
    subprocess.run([*geth, "--datadir", "data", "init", "genesis"], check=True)
    command[command.index("--syncmode") + 1] = "snap"


if restarts and has("stays-down"):
    sys.exit("the database is locked")
if restarts and has("never-listens"):
    threading.Event().wait()
if restarts and flaw in ("loses-state", "refuses-the-head-in-snap-sync"):
    lose_the_state()
    flaw = name = flaw.removesuffix("-in-snap-sync")
for place in [place + 1 for place, word in enumerate(command) if word in PORT_FLAGS]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        ports = int(command[place]), free.getsockname()[1]
    command[place] = str(ports[1])
    threading.Thread(target=proxy, args=ports, daemon=True).start()
node = subprocess.Popen(command)
signal.signal(signal.SIGTERM, lambda *_: has("never-stops") or node.terminate())
status = node.wait()
sys.exit(1 if restarts == 0 and has("stops-badly") else status)
