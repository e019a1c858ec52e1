// A chain at import depth, fed as the node feeds it a peer's blocks: into the blockchain, which
// checks header and body, and then through the VM.

import {
  createBlock,
  createBlockchain,
  createBlockFromRLP,
  createBlockHeaderFromBytesArray,
  runBlock,
} from "./api.js";
import { reason, rejection } from "./errors.js";
import { createChainConfig, startVM, writeAccounts } from "./genesis.js";
import { hex } from "./wire.js";

/** @import { Block } from "@ethereumjs/block" */
/** @import { Blockchain } from "@ethereumjs/blockchain" */
/** @import { VM } from "@ethereumjs/vm" */
/** @import { Genesis } from "./genesis.js" */
/** @import { Message } from "./wire.js" */

/** The logs hash, bloom and requests, which this depth does not report. */
const UNREPORTED_FIELDS = [new Uint8Array(32), new Uint8Array(256), []];

export class Importer {
  #vm;
  #blockchain;
  /**
   * The state root of each accepted block, by its hash.
   * @type {Map<string, Uint8Array>}
   */
  #accepted = new Map();
  /** The hash of the block whose state the VM should hold. */
  #currentHash;

  /** @param {Genesis} genesis */
  static async create(genesis) {
    const common = createChainConfig(genesis);
    const options = { common, skipConsensusFormatValidation: true };
    const genesisBlock = createBlock(
      { header: createBlockHeaderFromBytesArray(genesis[2], options) },
      options,
    );
    const blockchain = await createBlockchain({
      common: common.copy(),
      genesisBlock,
      hardforkByHeadBlockNumber: true,
      // No block here has a real proof of work.
      validateConsensus: false,
    });
    const { vm, state } = await startVM(common, blockchain);
    return new Importer(vm, blockchain, await writeAccounts(state, genesis));
  }

  /**
   * @param {VM} vm
   * @param {Blockchain} blockchain
   * @param {Uint8Array} genesisRoot
   */
  constructor(vm, blockchain, genesisRoot) {
    this.#vm = vm;
    this.#blockchain = blockchain;
    this.#currentHash = hex(blockchain.genesisBlock.hash());
    this.#accepted.set(this.#currentHash, genesisRoot);
  }

  stateRoot() {
    return this.#vm.stateManager.getStateRoot();
  }

  /**
   * @param {Uint8Array} raw
   * @returns {Promise<Message>}
   */
  async import(raw) {
    let block;
    try {
      block = createBlockFromRLP(raw, { common: this.#blockchain.common, setHardfork: true });
      await this.#blockchain.putBlock(block);
    } catch (error) {
      // The node refuses what it cannot decode or store, whatever is thrown.
      return ["invalid", reason(error)];
    }
    try {
      return await this.#execute(block);
    } catch (error) {
      const verdict = ["invalid", rejection(error)];
      if (!this.#accepted.has(hex(block.hash()))) await this.#blockchain.delBlock(block.hash());
      return verdict;
    }
  }

  /**
   * @param {Block} block
   * @returns {Promise<Message>}
   */
  async #execute(block) {
    const parent = hex(block.header.parentHash);
    // Only a change of branch sets the root. Undoing a rejected block is left to `runBlock`.
    const root = parent === this.#currentHash ? undefined : this.#accepted.get(parent);
    this.#currentHash = parent;
    const { receiptsRoot, gasUsed } = await runBlock(this.#vm, {
      block,
      root,
      setHardfork: true,
      skipHeaderValidation: true,
    });
    const stateRoot = await this.stateRoot();
    this.#currentHash = hex(block.hash());
    this.#accepted.set(this.#currentHash, stateRoot);
    return ["valid", stateRoot, receiptsRoot, gasUsed, ...UNREPORTED_FIELDS];
  }
}
