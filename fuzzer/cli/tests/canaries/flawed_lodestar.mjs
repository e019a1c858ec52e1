// Preloaded into Lodestar 1.5.1. While the file FLAW_FILE names a flaw, the node has that flaw.

import { readFileSync } from "node:fs";
import { Server } from "node:http";
import { pathToFileURL } from "node:url";
import { isMainThread } from "node:worker_threads";

const flaw = () => readFileSync(process.env.FLAW_FILE, "utf8");
const load = (path) => import(pathToFileURL(`${process.env.MODULES}/${path}`).href);

/** Replaces a method with one that is given the original first. */
function wrap(type, name, replacement) {
  const original = type.prototype[name];
  type.prototype[name] = function (...args) {
    return replacement.call(this, original.bind(this), ...args);
  };
}

const FLAWED_VERDICTS = {
  "accepts-invalid": { reject: "accept" },
  "accepts-any-bytes": { reject: "accept" },
  "accepts-repeats": { ignore: "accept" },
  "ignores-valid": { accept: "ignore" },
  "forgets-verdicts": { accept: null },
  "rejects-for-ignore": { ignore: "reject" },
  "ignores-for-reject": { reject: "ignore" },
};

async function patchGossip() {
  const { GossipSub } = await load("@chainsafe/libp2p-gossipsub/dist/src/index.js");
  wrap(GossipSub, "reportMessageValidationResult", function (report, id, source, verdict) {
    const isBlock = this.mcache.msgs.get(id)?.message.topic.includes("beacon_block");
    const changed = isBlock ? undefined : FLAWED_VERDICTS[flaw()]?.[verdict];
    if (changed !== null) report(id, source, changed ?? verdict);
  });
  const { DataTransformSnappy } = await load("@lodestar/beacon-node/lib/network/gossip/encoding.js");
  wrap(DataTransformSnappy, "inboundTransform", (decompress, topic, data) => {
    try {
      return decompress(topic, data);
    } catch (error) {
      if (flaw() === "accepts-any-bytes") return data;
      throw error;
    }
  });
}

async function patchSignatures() {
  const verifiers = await load("@lodestar/beacon-node/lib/chain/bls/index.js");
  for (const type of [verifiers.BlsMultiThreadWorkerPool, verifiers.BlsSingleThreadVerifier]) {
    wrap(type, "verifySignatureSets", async (verify, ...args) => {
      return flaw() === "takes-any-signature" || verify(...args);
    });
  }
}

async function patchRequests() {
  const { ReqResp, EncodedPayloadType } = await load("@lodestar/reqresp/lib/index.js");
  wrap(ReqResp, "getRequestHandler", (handlerOf, protocol, id) => {
    const handlerWith = (changes) => handlerOf({ ...protocol, ...changes }, id);
    const flawed = {
      "ping refuses": handlerWith({
        handler: () => {
          throw new Error("no");
        },
      }),
      "ping garbles": ({ stream }) => stream.sink([Uint8Array.of(0, 8, 1, 2, 3)]),
      "status takes-any-size": handlerWith({
        requestType: () => null,
        async *handler() {
          yield { type: EncodedPayloadType.ssz, data: protocol.responseType().defaultValue() };
        },
      }),
      "beacon_blocks_by_range serves-all": handlerWith({
        handler: (_, peer) => protocol.handler({ startSlot: 1, count: 1024, step: 1 }, peer),
      }),
      "beacon_blocks_by_root serves-nothing": handlerWith({ async *handler() {} }),
    };
    return (request) => (flawed[`${protocol.method} ${flaw()}`] ?? handlerWith({}))(request);
  });
}

let forkChoice;

async function patchForkChoice() {
  const { ForkChoice } = await load("@lodestar/fork-choice/lib/index.js");
  wrap(ForkChoice, "updateHead", function (update) {
    forkChoice = this;
    this.opts = { ...this.opts, proposerBoostEnabled: flaw() !== "no-boost" };
    return update();
  });
  wrap(ForkChoice, "onBlock", (onBlock, block, state, delay, ...rest) =>
    onBlock(block, state, flaw() === "boosts-late" ? 0 : delay, ...rest),
  );
}

function forkChoiceDump() {
  const { epoch, rootHex } = forkChoice.getJustifiedCheckpoint();
  const root = flaw() === "justifies-a-stranger" ? OTHER_ROOT : rootHex;
  const weighed = flaw() === "shows-no-weights" ? [] : forkChoice.protoArray.nodes;
  const factor = flaw() === "doubles-weights" ? 2 : 1;
  return {
    justified_checkpoint: { epoch: `${epoch}`, root },
    fork_choice_nodes: weighed.map((it) => ({
      block_root: it.blockRoot,
      weight: `${factor * it.weight}000000000`,
    })),
  };
}

let lastOptimistic;

/** The release itself never says that a header is optimistic. */
function headerStatus(url) {
  const root = url.split("/").pop();
  const isOptimistic = forkChoice.getBlockHex(root)?.executionStatus === "Syncing";
  if (isOptimistic) lastOptimistic = root;
  return { execution_optimistic: isOptimistic && flaw() !== "never-optimistic" };
}

async function patchImports() {
  const { BeaconChain } = await load("@lodestar/beacon-node/lib/chain/chain.js");
  for (const name of ["processBlock", "processChainSegment"]) {
    wrap(BeaconChain, name, async (run, ...args) => {
      if (flaw() !== "imports-nothing") await run(...args);
    });
  }
}

const OTHER_ROOT = `0x${"11".repeat(32)}`;
let firstFinalized;

/** Each has the end of the path that it answers, and takes a way to ask the honest API. */
const FLAWED_ANSWERS = {
  "holds-a-stranger": ["/heads", async () => [{ root: OTHER_ROOT }]],
  "stale-head": ["/headers/head", (ask) => ask("finalized")],
  "keeps-invalid-head": ["/headers/head", (ask) => ask(lastOptimistic)],
  "wrong-state": ["/root", async () => ({ root: OTHER_ROOT })],
  "serves-another-state": ["/states/head", async () => null],
  "forgets-finality": ["/headers/finalized", (ask) => ask("genesis")],
  "finalises-a-stranger": [
    "/headers/finalized",
    async (ask) => ({ ...(await ask("finalized")), root: OTHER_ROOT }),
  ],
  "finalises-its-head": ["/headers/finalized", (ask) => ask("head")],
  "finalises-no-more": ["/headers/finalized", (ask) => (firstFinalized ??= ask("finalized"))],
  "api-fails": ["/headers/head", () => Promise.reject(new Error("no"))],
};

function patchApi() {
  wrap(Server, "emit", function (emit, event, ...args) {
    const [request, response] = args;
    if (event !== "request" || request.headers.honest) return emit(event, ...args);
    if (flaw() === "crashes") process.abort();
    if (flaw() === "hangs") Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
    if (request.url.endsWith("/fork_choice")) return response.end(JSON.stringify(forkChoiceDump()));
    if (request.url.includes("/headers/0x")) return response.end(JSON.stringify(headerStatus(request.url)));
    const [path, answer] = FLAWED_ANSWERS[flaw()] ?? [];
    if (!path || !request.url.endsWith(path)) return emit(event, ...args);
    const ask = async (block) => {
      const url = `http://127.0.0.1:${this.address().port}/eth/v1/beacon/headers/${block}`;
      return (await (await fetch(url, { headers: { honest: "yes" } })).json()).data;
    };
    answer(ask).then(
      (data) => response.end(JSON.stringify({ data })),
      () => response.writeHead(500).end(),
    );
    return true;
  });
}

if (isMainThread) {
  await patchGossip();
  await patchSignatures();
  await patchRequests();
  await patchForkChoice();
  await patchImports();
  patchApi();
}
