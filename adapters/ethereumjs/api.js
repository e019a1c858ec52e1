// Version shims: the calls that differ between major versions, as version 10 spells them.
// `7/api.js` takes this file's place for versions 7 and 8.

import { keccak256, verifyProof } from "./crypto.js";
import { blockchains, blocks, commons, states, transactions, vms } from "./packages.js";

/** @import { Common, HardforkTransitionConfig } from "@ethereumjs/common" */
/** @import { MerkleStateManager } from "@ethereumjs/statemanager" */
/** @import { TypedTransaction } from "@ethereumjs/tx" */
/** @import { KZG } from "@ethereumjs/util" */
/** @import { BlockBuilder } from "@ethereumjs/vm" */

export const { createBlock, createBlockFromRLP, createBlockHeaderFromBytesArray } = blocks;
export const { createBlockchain } = blockchains;
export const { createTxFromRLP } = transactions;
export const { buildBlock, createVM, runBlock } = vms;

/**
 * @param {bigint} chainId
 * @param {HardforkTransitionConfig[]} hardforks
 * @param {`0x${string}`} [depositContractAddress]
 */
export function createCommon(chainId, hardforks, depositContractAddress) {
  return new commons.Common({
    chain: { ...commons.Mainnet, chainId: chainId.toString(), hardforks, depositContractAddress },
    hardfork: hardforks[0].name,
    customCrypto: { keccak256, kzg: /** @type {KZG} */ ({ verifyProof }) },
  });
}

/**
 * The node runs with caches, which earlier versions had by default.
 * @param {Common} common
 * @param {MerkleStateManager["_trie"]} [trie]
 * @returns {MerkleStateManager}
 */
export function createStateManager(common, trie) {
  return new states.MerkleStateManager({ common, trie, caches: new states.Caches() });
}

/**
 * @param {BlockBuilder} builder
 * @param {TypedTransaction} tx
 */
export function addWithoutBlobs(builder, tx) {
  return builder.addTransaction(tx, { allowNoBlobs: true });
}

/** @param {BlockBuilder} builder */
export async function build(builder) {
  const { block, requests = [] } = await builder.build();
  return { block, requests: requests.map((request) => request.bytes) };
}
