"""A real Geth node behind a proxy that gives it one flaw, for the devp2p and engine-api lanes.

Usage: flawed_node.py FLAW FOLDER NODE_COMMAND...

All nodes of a test share FOLDER, for flaws that show only once.
"""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

# The tests run this file in the repository, where no __pycache__ may appear.
sys.dont_write_bytecode = True

import rpc_proxy  # noqa: E402

Json = dict[str, Any]
Forward = Callable[[Json], Json]

SYNCING = {"status": "SYNCING", "latestValidHash": None, "validationError": None}
OTHER_HASH = "0x" + "11" * 32

flaw, folder, command = sys.argv[1], Path(sys.argv[2]), sys.argv[3:]
heads: list[str] = []
claimed_head: list[str] = []
attributes: Json = {}
valid_payloads: set[str] = set()
timed_out: set[tuple[bool, str]] = set()
has_stopped = threading.Event()


def first_time() -> bool:
    try:
        (folder / "shown").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def error(code: int) -> Json:
    return {"error": {"code": code, "message": "spoiled"}}


def respond_with_block_status(call: Json, forward: Forward) -> Json:
    """Answers newPayload and forkchoiceUpdated."""
    is_payload = call["method"].startswith("engine_newPayload")
    block = call["params"][0]["blockHash" if is_payload else "headBlockHash"]

    def answer(status: Json) -> Json:
        return {"result": status if is_payload else {"payloadStatus": status, "payloadId": None}}

    claimed_head.clear()
    attributes.update({} if is_payload else call["params"][1] or {})
    if flaw == "rewinds-only-its-head" and not is_payload and block in heads[:-1]:
        claimed_head.append(block)
        return answer({"status": "VALID", "latestValidHash": block})
    if not is_payload and block not in heads:
        heads.append(block)
    is_new = not heads or block != heads[0]
    if flaw == "stops-following" and len(heads) > 2:
        return answer(SYNCING)
    if flaw == "keeps-its-head" and not is_payload and len(heads) > 2:
        return answer({"status": "VALID", "latestValidHash": block})
    if flaw == "stops-once" and len(heads) > 4 and (has_stopped.is_set() or first_time()):
        has_stopped.set()
        return answer(SYNCING)
    if flaw == "freezes-once" and (has_stopped.is_set() or (is_new and first_time())):
        has_stopped.set()
        time.sleep(3600)
    if flaw == "never-syncs" and not is_payload and is_new and block not in valid_payloads:
        return answer(SYNCING)
    if flaw == "refuses-to-build" and not is_payload and call["params"][1]:
        return error(-38003)
    is_known = is_payload or block in valid_payloads
    if flaw == "times-out-at-first" and is_known and (is_payload, block) not in timed_out:
        timed_out.add((is_payload, block))
        time.sleep(0.5)
        return error(-32002)
    if flaw == "hangs" and is_new:
        time.sleep(3600)
    if flaw == "exits-slowly" and is_new and heads:
        rpc_proxy.close_ports()
        threading.Timer(6, os._exit, [1]).start()
    if flaw == "panics-once" and is_new and first_time():
        panic = "thread 'engine' panicked at src/engine.rs:7:1:\nspoiled"
        print(panic, file=sys.stderr, flush=True)
    if flaw == "ignores-blob-hashes" and is_payload:
        call["params"][1] = []
    if flaw == "fails-on-blob-hashes" and is_payload and call["params"][1]:
        return error(-32603)

    reply = forward(call)
    if flaw == "builds-on-anything" and "error" in reply:
        return answer({"status": "VALID", "latestValidHash": block})
    status = reply.get("result", {})
    status = status.get("payloadStatus", status)
    if status.get("status") == "VALID" and is_new:
        if is_payload:
            valid_payloads.add(block)
        rejection = answer({"status": "INVALID", "validationError": "spoiled"})
        # The first block only deploys contracts.
        later_rejection = rejection if len(valid_payloads) > 1 else reply
        flawed_replies = {
            "rejects-valid": rejection,
            "runs-and-rejects": answer(status | {"status": "INVALID"}),
            "traces-dear-sstore": later_rejection,
            "traces-no-change": later_rejection,
            "accepted-head": reply if is_payload else answer({"status": "ACCEPTED"}),
            "never-reorgs": reply if is_payload else error(-38006),
        }
        return flawed_replies.get(flaw, reply)
    if status.get("status") == "INVALID":
        if flaw == "accepts-once" and status["latestValidHash"] and first_time():
            return answer({"status": "VALID", "latestValidHash": block})
        if flaw == "drops-the-call":
            raise ConnectionAbortedError
        flawed_replies = {
            "invalid-params": error(-32602) if is_payload else reply,
            "internal-error": error(-32603),
            "syncs-for-ever": answer(SYNCING),
            "two-flaws": error(-32603),
            "wrong-latest-valid": answer(status | {"latestValidHash": heads[0]}),
            "null-latest-valid": answer(status | {"latestValidHash": None}),
        }
        return flawed_replies.get(flaw, reply)
    return reply


def respond(call: Json, forward: Forward) -> Json:
    method = call["method"]
    if method.startswith(("engine_newPayload", "engine_forkchoiceUpdated")):
        return respond_with_block_status(call, forward)
    if claimed_head and call["params"] == ["latest", False]:
        return forward(call | {"method": "eth_getBlockByHash", "params": [*claimed_head, False]})
    reply = forward(call)
    if method.startswith("engine_getPayloadV") and "error" in reply:
        if flaw in ("wrong-code", "two-flaws"):
            return error(-32603)
        return {"result": {}} if flaw == "has-any-payload" else reply
    if method.startswith("engine_getPayloadV"):
        field = {"built-hash": "blockHash", "built-randao": "prevRandao"}.get(flaw)
        reply["result"]["executionPayload"] |= {field: OTHER_HASH} if field else {}
    if method.startswith("engine_getPayloadV") and flaw == "surplus-blob":
        reply["result"]["blobsBundle"]["blobs"].append("0x")
    if method.startswith("engine_getPayloadV") and flaw == "built-root":
        spoil_state_root(reply["result"], call, forward)
    if method == "engine_getBlobsV2" and flaw == "wrong-blob" and reply["result"]:
        reply["result"][0]["proofs"].pop()
    if method == "eth_getTransactionByHash" and flaw == "pools-anything":
        return {"result": {"hash": call["params"][0]}}
    if method == "eth_getProof" and flaw == "wrong-state-once" and first_time():
        reply["result"]["nonce"] = "0x63"
    if method == "eth_getProof" and flaw == "wrong-proof" and "result" in reply:
        reply["result"]["accountProof"].pop()
    if method == "eth_getProof" and flaw == "refuses-proofs":
        return error(-32000)
    if method == "debug_traceBlock" and flaw == "traces-dear-sstore":
        charge_more_for_sstore(reply["result"])
    if method == "debug_traceBlock" and flaw == "traces-no-change":
        return {"result": [{"result": {}} for _ in reply["result"]]}
    return reply


def spoil_state_root(built: Json, call: Json, forward: Forward) -> None:
    """Geth's refusal of the changed payload ends with the hash that it should have."""
    payload = built["executionPayload"]
    payload["stateRoot"] = OTHER_HASH
    params = [payload, [], attributes["parentBeaconBlockRoot"], built["executionRequests"]]
    refusal = forward(call | {"method": "engine_newPayloadV4", "params": params})
    payload["blockHash"] = "0x" + refusal["result"]["validationError"][-64:]


def charge_more_for_sstore(traces: list[Json]) -> None:
    """Both the sender's balance after each transaction and the steps show it."""
    for trace in (entry["result"] for entry in traces):
        accounts = trace.get("post", {}).values()
        for account in accounts:
            if "nonce" in account and any("storage" in other for other in accounts):
                account["balance"] = hex(int(account["balance"], 16) - 1)
        surcharge = 0
        for step in trace.get("structLogs", []):
            step["gas"] -= surcharge
            surcharge += step["op"] == "SSTORE"


def respond_to_body(body: Any, forward: Forward) -> Any:
    calls = body if isinstance(body, list) else [body]
    replies = [respond(call, forward) | {"id": call["id"]} for call in calls]
    # That is the last read of an accepted chain, so that only the requests which follow can notice.
    if flaw == "forgets-blocks" and calls[0]["method"] == "eth_getProof":
        forward(calls[0] | {"method": "debug_setHead", "params": ["0x0"]})
    return replies if isinstance(body, list) else replies[0]


rpc_proxy.intercept(command, respond_to_body)
command[command.index("--http.api") + 1] += ",debug"
sys.exit(subprocess.run(command, check=False).returncode)
