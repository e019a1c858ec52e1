// A block that takes transactions one by one, through the builder that the node's miner uses.

import {
  addWithoutBlobs,
  build,
  buildBlock,
  createBlock,
  createBlockHeaderFromBytesArray,
  createTxFromRLP,
  runBlock,
} from "../api.js";
import { keccak256 } from "../crypto.js";
import { reason, rejection } from "../errors.js";
import { enterFork } from "../genesis.js";
import { util, vms } from "../packages.js";
import { encode } from "../wire.js";

/** @import { Block, BlockHeader } from "@ethereumjs/block" */
/** @import { BlockBuilder, VM } from "@ethereumjs/vm" */
/** @import { Message } from "../wire.js" */

/**
 * @typedef {object} Environment
 * @property {Uint8Array[]} header
 * @property {Uint8Array[]} ancestors
 * @property {Uint8Array[][]} ommers
 * @property {Uint8Array[][]} withdrawals
 * @property {boolean} bare
 */

// Headers are validated at import depth. A state test's need not be one that a chain could hold.
const SKIP_HEADER_CHECKS = { skipConsensusFormatValidation: true };

export class OpenBlock {
  #vm;
  #builder;
  #header;
  #environment;

  /**
   * @param {VM} vm
   * @param {Environment} environment
   */
  static async create(vm, environment) {
    const { common } = vm;
    enterFork(common, environment.header);
    const header = createBlockHeaderFromBytesArray(environment.header, {
      common,
      ...SKIP_HEADER_CHECKS,
    });
    const withdrawals = environment.withdrawals.map(([index, validatorIndex, address, amount]) => ({
      index,
      validatorIndex,
      address,
      amount,
    }));
    const options = {
      // Given a whole header, the builder needs nothing else of the parent.
      parentBlock: /** @type {Block} */ ({ hash: () => header.parentHash }),
      headerData: { ...header },
      withdrawals: header.withdrawalsRoot && withdrawals,
      blockOpts: { putBlockIntoBlockchain: false, ...SKIP_HEADER_CHECKS },
    };
    // Only `buildBlock` makes the opening system calls.
    const builder = environment.bare
      ? new vms.BlockBuilder(vm, options)
      : await buildBlock(vm, options);
    return new OpenBlock(vm, builder, header, environment);
  }

  /**
   * @param {VM} vm
   * @param {BlockBuilder} builder
   * @param {BlockHeader} header
   * @param {Environment} environment
   */
  constructor(vm, builder, header, environment) {
    this.#vm = vm;
    this.#builder = builder;
    this.#header = header;
    this.#environment = environment;
  }

  get number() {
    return this.#header.number;
  }

  /**
   * @param {Uint8Array} envelope
   * @param {Uint8Array} sender
   * @returns {Promise<Message>}
   */
  async transact(envelope, sender) {
    let tx;
    try {
      tx = createTxFromRLP(envelope, { common: this.#vm.common, freeze: false });
    } catch (error) {
      // The node refuses what it cannot decode, whatever is thrown.
      return ["rejected", reason(error)];
    }
    tx.getSenderAddress = () => new util.Address(sender);
    try {
      const { receipt, totalGasSpent } = await addWithoutBlobs(this.#builder, tx);
      return ["included", "status" in receipt ? receipt.status : 0, totalGasSpent];
    } catch (error) {
      return ["rejected", rejection(error)];
    }
  }

  /** @returns {Promise<{ root: Uint8Array, results: Message }>} The fields of `valid`. */
  async finish() {
    const builder = this.#builder;
    const logsHash = keccak256(
      encode(builder.transactionReceipts.flatMap((receipt) => receipt.logs)),
    );
    const { bare, ommers } = this.#environment;
    if (bare || ommers.length > 0) {
      if (builder["checkpointed"]) await this.#vm.evm.journal.commit();
      if (!bare) await this.#rewardWithOmmers();
      const results = [
        await builder.receiptTrie(),
        builder.gasUsed,
        logsHash,
        builder.logsBloom(),
        [],
      ];
      return { root: await this.#vm.stateManager.getStateRoot(), results };
    }
    const { block, requests } = await build(builder);
    const { stateRoot, receiptTrie, gasUsed, logsBloom, blockAccessListHash } = block.header;
    const withData = requests.filter((request) => request.length > 1);
    return {
      root: stateRoot,
      results: [
        receiptTrie,
        gasUsed,
        logsHash,
        logsBloom,
        withData,
        blockAccessListHash ?? new Uint8Array(32),
      ],
    };
  }

  abandon() {
    return this.#builder.revert();
  }

  /** The builder knows no ommers. Before the merge, to run an empty block is to pay its rewards. */
  async #rewardWithOmmers() {
    const options = { common: this.#vm.common, setHardfork: true, ...SKIP_HEADER_CHECKS };
    const uncleHeaders = this.#environment.ommers.map((ommer) =>
      createBlockHeaderFromBytesArray(ommer, options),
    );
    const block = createBlock({ header: this.#header, uncleHeaders }, options);
    await runBlock(this.#vm, { block, generate: true, skipBlockValidation: true });
  }
}
