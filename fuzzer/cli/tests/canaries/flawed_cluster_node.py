"""A real node behind a proxy that breaks one kind of answer, stop or start.

Usage: flawed_cluster_node.py FLAW FOLDER NODE_COMMAND...

A flaw that ends in -once shows in one process only, of all those that are given the same FOLDER.
"""

import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

# The tests run this file in the repository, where no __pycache__ may appear.
sys.dont_write_bytecode = True

import rpc_proxy  # noqa: E402

SYNCING = {"status": "SYNCING", "latestValidHash": None}
INTERNAL_ERROR = {"code": -32603, "message": "no trie node"}

flaw_argument, folder, command = sys.argv[1], Path(sys.argv[2]), sys.argv[3:]
flaw = flaw_argument.removesuffix("-once")
restarts = len(list(Path().glob("start-*")))
Path(f"start-{restarts}").touch()
payloads: list[dict] = []
latest_call_results: list[str] = []
finalizing_calls: list[dict] = []


def shows_flaw(wanted: str) -> bool:
    if flaw != wanted or flaw == flaw_argument:
        return flaw == wanted
    try:
        (folder / "flaw-shown").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def heights() -> list[int]:
    return [int(payload["blockNumber"], 16) for payload in payloads]


def corrupt_rejection(payload: dict, reply: dict) -> None:
    if shows_flaw("aborts"):
        os.abort()
    if shows_flaw("hangs"):
        threading.Event().wait()
    if shows_flaw("accepts"):
        reply["result"] = {"status": "VALID", "latestValidHash": payload["blockHash"]}
    if shows_flaw("never-rejects"):
        reply["result"] = SYNCING
    if shows_flaw("wrong-latest-valid"):
        reply["result"]["latestValidHash"] = payloads[0]["blockHash"]
    if shows_flaw("internal-error"):
        del reply["result"]
        reply["error"] = INTERNAL_ERROR


def corrupt_forkchoice(result: dict) -> None:
    is_healing = max(heights(), default=0) > 4
    stalls = {
        "stalls-after-faults": restarts == 1,
        "stalls-after-stop": restarts == 2,
        "stalls-when-handed": restarts == 0 and heights()[0:1] == [1],
        "stalls-when-syncing": restarts == 0 and heights()[0:1] != [1],
    }
    if is_healing and stalls.get(flaw):
        result["payloadStatus"] = SYNCING
    if is_healing and restarts and shows_flaw("refuses-the-head"):
        result["payloadStatus"] = {"status": "INVALID", "validationError": "no state"}
    if finalizing_calls and shows_flaw("accepts-a-head"):
        result["payloadStatus"] = {"status": "ACCEPTED"}


def corrupt_read(method: str, params: list, reply: dict) -> None:
    result = reply["result"]
    wrong_state = {
        "forgets-state": restarts == 1,
        "forgets-state-in-last-stop": restarts == 2,
        "syncs-badly": restarts == 0 and 1 not in heights(),
        "minds-order": restarts == 0 and heights().count(max(heights(), default=0)) > 1,
    }
    if method == "eth_getProof" and wrong_state.get(flaw) and shows_flaw(flaw):
        result["nonce"] = "0x63"
    if method == "eth_getTransactionByHash" and restarts and shows_flaw("loses-its-index"):
        reply["result"] = None
    if method == "eth_call" and len(result) > 2 + 64 and shows_flaw("tears-reads"):
        reply["result"] = result[:-64]
    if method == "eth_call" and params[1] == "latest":
        latest_call_results.append(result)
        if len(latest_call_results) % 2 == 0 and shows_flaw("reads-stale"):
            reply["result"] = latest_call_results[0]
    if (
        method == "eth_call"
        and isinstance(params[1], dict)
        and latest_call_results
        and shows_flaw("ignores-the-hash")
    ):
        reply["result"] = latest_call_results[-1]
    if method == "eth_getBlockByNumber" and params[0] == "latest" and finalizing_calls:
        if shows_flaw("drops-finality"):
            result["hash"] = payloads[0]["parentHash"]
        if shows_flaw("unknown-head"):
            result["hash"] = "0x" + "11" * 32
        if shows_flaw("no-head"):
            reply["result"] = None


def corrupt_reply(call: dict, reply: dict) -> dict:
    method, params, result = call["method"], call["params"], reply.get("result")
    if method.startswith("engine_getPayloadV"):
        if shows_flaw("has-any-payload"):
            return {"id": reply["id"], "result": {"executionPayload": payloads[0]}}
        if shows_flaw("wrong-code"):
            reply["error"] = INTERNAL_ERROR
    elif result and method.startswith("engine_newPayload"):
        payloads.append(params[0])
        if result["status"] == "INVALID":
            corrupt_rejection(params[0], reply)
    elif result and method.startswith("engine_forkchoice"):
        if int(params[0]["finalizedBlockHash"], 16):
            finalizing_calls.append(call)
        corrupt_forkchoice(result)
    elif result:
        corrupt_read(method, params, reply)
    return reply


def respond(body: Any, forward: rpc_proxy.Forward) -> Any:
    if isinstance(body, list):
        return [corrupt_reply(body[0], reply) for reply in forward(body)]
    return corrupt_reply(body, forward(body))


def reset_datadir() -> None:
    """Geth then has only genesis, and syncs a long chain by snap."""
    shutil.rmtree("data")
    geth = command[: command.index("--config")]
    subprocess.run([*geth, "--datadir", "data", "init", "genesis"], check=True)
    command[command.index("--syncmode") + 1] = "snap"


if restarts and shows_flaw("stays-down"):
    sys.exit("the database is locked")
if restarts and shows_flaw("never-listens"):
    threading.Event().wait()
if restarts and flaw in ("loses-state", "refuses-the-head-in-snap-sync") and shows_flaw(flaw):
    reset_datadir()
    flaw = flaw_argument = flaw.removesuffix("-in-snap-sync")
rpc_proxy.intercept(command, respond, rpc_proxy.QuietServer)
node = subprocess.Popen(command)
signal.signal(signal.SIGTERM, lambda *_: shows_flaw("never-stops") or node.terminate())
status = node.wait()
sys.exit(1 if restarts == 0 and shows_flaw("stops-badly") else status)
