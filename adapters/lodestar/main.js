// Lodestar's state transition, behind the protocol in docs/adapters.md.

import { createInterface } from "node:readline";
import { createBeaconConfig } from "@lodestar/config";
import { chainConfig } from "@lodestar/config/default";
import {
  DataAvailabilityStatus,
  ExecutionPayloadStatus,
  createCachedBeaconState,
  createPubkeyCache,
  stateTransition,
} from "@lodestar/state-transition";
import { ssz } from "@lodestar/types";

/** @typedef {import("@lodestar/state-transition").CachedBeaconStateAllForks} State */
/** @typedef {{rejected: string | null, state?: Record<string, string>}} Verdict */

// In a signed block, after the offset of its message and its signature.
const SLOT_OFFSET = 100;

const ASSUME_VALID_PAYLOAD = {
  executionPayloadStatus: ExecutionPayloadStatus.valid,
  dataAvailabilityStatus: DataAvailabilityStatus.Available,
};

/** @param {string} text */
const fromHex = (text) => new Uint8Array(Buffer.from(text.slice(2), "hex"));

/**
 * Each block runs on the state after the last valid one.
 * @param {{fork: "capella", config: object, state: string, blocks: {ssz: string}[]}} chain
 * @returns {Verdict[]}
 */
function run({ fork, config, state, blocks }) {
  const start = ssz[fork].BeaconState.deserializeToViewDU(fromHex(state));
  const settings = { ...chainConfig, ...config, TERMINAL_TOTAL_DIFFICULTY: 0n };
  const beaconConfig = createBeaconConfig(settings, start.genesisValidatorsRoot);
  /** @type {State} */
  let current = createCachedBeaconState(start, {
    config: beaconConfig,
    pubkeyCache: createPubkeyCache(),
  });
  return blocks.map((block) => {
    /** @param {boolean} verifyStateRoot */
    const apply = (verifyStateRoot) => {
      const bytes = fromHex(block.ssz);
      const slot = Number(new DataView(bytes.buffer).getBigUint64(SLOT_OFFSET, true));
      const signed = beaconConfig.getForkTypes(slot).SignedBeaconBlock.deserialize(bytes);
      return stateTransition(current, signed, { ...ASSUME_VALID_PAYLOAD, verifyStateRoot });
    };
    try {
      current = apply(true);
      return { rejected: null, state: fieldRoots(current) };
    } catch (error) {
      const rejected = error instanceof Error ? error.message : String(error);
      try {
        return { rejected, state: fieldRoots(apply(false)) };
      } catch {
        return { rejected };
      }
    }
  });
}

/**
 * By the specification's names.
 * @param {State} state
 */
function fieldRoots(state) {
  state.commit();
  const roots = state.type.fieldsEntries.map(({ jsonKey, gindex }) => {
    let node = state.node;
    for (const bit of gindex.toString(2).slice(1)) node = bit === "0" ? node.left : node.right;
    return [jsonKey, `0x${Buffer.from(node.root).toString("hex")}`];
  });
  return Object.fromEntries(roots);
}

for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify({ answer: run(JSON.parse(line)) }));
}
