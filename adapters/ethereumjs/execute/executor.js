// A chain at execute depth: one VM, and the root of each numbered state.

import { Ancestors } from "./ancestors.js";
import { OpenBlock } from "./block.js";
import { AdapterError, rejection } from "../errors.js";
import { createChainConfig, startVM, writeAccounts } from "../genesis.js";
import { util } from "../packages.js";
import { Preimages } from "./preimages.js";
import { flag, integer } from "../wire.js";

/** @import { MerkleStateManager } from "@ethereumjs/statemanager" */
/** @import { VM } from "@ethereumjs/vm" */
/** @import { Genesis } from "../genesis.js" */
/** @import { Message } from "../wire.js" */

/** @typedef {{ kind: "open" | "transact" | "close", fields: any[] }} Action A request that changes the state. */

export class Executor {
  /** @type {Uint8Array[]} */
  roots = [];
  #state;
  #ancestors;
  #preimages;
  /** The root that the VM started its open block from, or ended its last block on. */
  #root = /** @type {Uint8Array} */ (new Uint8Array());
  /** @type {OpenBlock | undefined} */
  #block;

  /** @param {Genesis} genesis */
  static async create(genesis) {
    const ancestors = new Ancestors();
    const { vm, state } = await startVM(createChainConfig(genesis), ancestors);
    const executor = new Executor(vm, state, ancestors);
    executor.#root = await writeAccounts(state, genesis);
    executor.roots.push(executor.#root);
    return executor;
  }

  /**
   * @param {VM} vm
   * @param {MerkleStateManager} state
   * @param {Ancestors} ancestors
   */
  constructor(vm, state, ancestors) {
    this.vm = vm;
    this.#state = state;
    this.#ancestors = ancestors;
    this.#preimages = new Preimages(state);
  }

  /**
   * @param {Action} action
   * @returns {Promise<Message>}
   */
  perform({ kind, fields }) {
    if (kind === "open") return this.#open(fields);
    if (!this.#block) throw new AdapterError(`"${kind}" came before its block was opened`);
    return kind === "transact"
      ? this.#block.transact(fields[0], fields[1])
      : this.#close(this.#block);
  }

  /** @param {Uint8Array} address */
  async nonceAndBalance(address) {
    const account = await this.#state.getAccount(new util.Address(address));
    return [account?.nonce ?? 0n, account?.balance ?? 0n];
  }

  /** @param {Uint8Array} index */
  dump(index) {
    return this.#preimages.dump(this.#rootOf(index));
  }

  /** @param {Uint8Array} index */
  #rootOf(index) {
    const root = this.roots[Number(integer(index))];
    if (!root) throw new AdapterError(`there is no state ${integer(index)}`);
    return root;
  }

  /**
   * @param {any[]} fields
   * @returns {Promise<Message>}
   */
  async #open([parent, header, ancestors, ommers, withdrawals, bare]) {
    await this.#block?.abandon();
    const root = this.#rootOf(parent);
    // As in the node, the caches last until a block builds on another state.
    if (!util.equalsBytes(root, this.#root)) await this.#state.setStateRoot(root);
    this.#root = root;
    this.#block = await OpenBlock.create(this.vm, {
      header,
      ancestors,
      ommers,
      withdrawals,
      bare: flag(bare),
    });
    this.#ancestors.set(this.#block.number, ancestors);
    return ["opened"];
  }

  /**
   * @param {OpenBlock} block
   * @returns {Promise<Message>}
   */
  async #close(block) {
    this.#block = undefined;
    let verdict;
    try {
      const { root, results } = await block.finish();
      this.#root = root;
      verdict = ["valid", root, ...results];
    } catch (error) {
      verdict = ["invalid", rejection(error)];
      await block.abandon();
    }
    this.roots.push(this.#root);
    return verdict;
  }
}
