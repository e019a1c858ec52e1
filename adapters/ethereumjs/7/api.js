// Gives versions 7 and 8 the calls of version 10, which `../api.js` documents.

import { keccak256, verifyProof } from "./crypto.js";
import * as packages from "./packages.js";

/** @import * as Api from "../api.js" */

// The type declarations at hand are those of version 10.
const { blockchains, blocks, commons, states, transactions, util, vms } = /** @type {any} */ (
  packages
);

const kzg = {
  loadTrustedSetup() {},
  /** @param {Uint8Array[]} opening */
  verifyKzgProof(...opening) {
    const [commitment, z, y, proof] = opening.map((bytes) => util.bytesToHex(bytes));
    return verifyProof(commitment, z, y, proof);
  },
};
// Before 7.2 there is no `customCrypto`, and KZG is a global.
util.initKZG?.(kzg);

class StateManager extends states.DefaultStateManager {
  getCode = this.getContractCode;
  putCode = this.putContractCode;
  getStorage = this.getContractStorage;

  /** @param {unknown[]} write */
  putContractStorage(...write) {
    return this.putStorage(...write);
  }

  /** @param {unknown[]} write */
  putStorage(...write) {
    return super.putContractStorage(...write);
  }
}

/** @type {typeof Api.createBlock} */
export const createBlock = (data, options) => blocks.Block.fromBlockData(data, options);

/** @type {typeof Api.createBlockFromRLP} */
export const createBlockFromRLP = (raw, options) =>
  blocks.Block.fromRLPSerializedBlock(raw, options);

/** @type {typeof Api.createBlockHeaderFromBytesArray} */
export const createBlockHeaderFromBytesArray = (fields, options) =>
  blocks.BlockHeader.fromValuesArray(fields, options);

/** @type {typeof Api.createBlockchain} */
export const createBlockchain = (options) => blockchains.Blockchain.create(options);

/** @type {typeof Api.createTxFromRLP} */
export const createTxFromRLP = (envelope, options) =>
  transactions.TransactionFactory.fromSerializedData(envelope, options);

/** @type {typeof Api.createVM} */
export const createVM = (options) => vms.VM.create(options);

/** @type {(vm: any, options: unknown) => ReturnType<typeof Api.buildBlock>} */
export const buildBlock = (vm, options) => vm.buildBlock(options);

/** @type {(vm: any, options: unknown) => ReturnType<typeof Api.runBlock>} */
export const runBlock = (vm, options) => vm.runBlock(options);

/** @type {typeof Api.createCommon} */
export const createCommon = (chainId, hardforks) =>
  commons.Common.custom(
    { chainId, hardforks },
    { hardfork: hardforks[0].name, customCrypto: { keccak256, kzg } },
  );

/** @type {typeof Api.createStateManager} */
export const createStateManager = (common, trie) =>
  Reflect.construct(StateManager, [{ common, trie }]);

/** @type {typeof Api.addWithoutBlobs} */
export function addWithoutBlobs(builder, tx) {
  // The builder asks for the blobs only to see that they are there.
  if ("blobVersionedHashes" in tx) tx.blobs = [];
  return builder.addTransaction(tx);
}

/** @type {(builder: any) => ReturnType<typeof Api.build>} */
export const build = async (builder) => ({ block: await builder.build(), requests: [] });
