"""A real ethrex node behind a proxy that spoils one kind of answer.

Usage: two_faced_node.py FLAW NODE_COMMAND...
"""

import json
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

flaw, command = sys.argv[1], sys.argv[2:]
has_restarted = Path("started").exists()
Path("started").touch()
payloads, lists, finals = [], [], []


def spoil(call: dict, reply: dict) -> dict:
    method, result = call["method"], reply.get("result")
    if method.startswith("engine_newPayload"):
        payloads.append(call["params"][0])
    heights = [int(payload["blockNumber"], 16) for payload in payloads]
    lies_about_state = {
        "forgets-state": has_restarted,
        "syncs-badly": 1 not in heights,
        "minds-order": len(heights) != len(set(heights)),
    }
    if result and method == "eth_getProof" and lies_about_state.get(flaw):
        result["nonce"] = "0x63"
    if result and method == "eth_call" and flaw == "tears-reads" and len(result) > 2 + 64:
        reply["result"] = result[:-64]
    if result and method == "eth_call" and flaw == "reads-stale" and call["params"][1] == "latest":
        lists.append(result)
        reply["result"] = result if len(lists) % 2 else lists[0]
    is_healing = has_restarted and max(heights, default=0) > 3
    if method.startswith("engine_forkchoice") and flaw == "refuses-the-head" and is_healing:
        result["payloadStatus"] = {"status": "INVALID", "validationError": "no state"}
    if method.startswith("engine_forkchoice") and int(call["params"][0]["finalizedBlockHash"], 16):
        finals.append(call)
    if method == "eth_getBlockByNumber" and flaw == "drops-finality" and finals:
        result["hash"] = payloads[0]["parentHash"]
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

    while socket.socket().connect_ex(("127.0.0.1", target)):
        time.sleep(0.02)
    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()


if flaw == "stays-down" and has_restarted:
    sys.exit("the database is locked")
for flag in ("--http-port", "--engine-port"):
    place = command.index(flag) + 1
    with socket.create_server(("127.0.0.1", 0)) as free:
        ports = int(command[place]), free.getsockname()[1]
    command[place] = str(ports[1])
    threading.Thread(target=proxy, args=ports, daemon=True).start()
subprocess.run(command, check=True)
