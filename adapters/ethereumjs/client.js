// Dispatches each request of the adapter protocol.

import { Executor } from "./execute/executor.js";
import { AdapterError } from "./errors.js";
import { Importer } from "./importer.js";
import { TraceVM } from "./execute/trace-vm.js";
import { flag, text } from "./wire.js";

/** @import { Genesis } from "./genesis.js" */
/** @import { Message } from "./wire.js" */

export class Client {
  /** @type {Importer | undefined} */
  #importer;
  /** @type {{ executor: Executor, traceVM: TraceVM } | undefined} */
  #executing;

  /**
   * @param {any[]} request
   * @returns {Promise<Message>}
   */
  async handle([label, ...fields]) {
    const kind = text(label);
    if (kind === "load")
      return this.#load(text(fields[0]), /** @type {Genesis} */ (fields.slice(1)));
    if (kind === "coverage") return ["coverage", ""];
    if (kind === "import" && this.#importer) return this.#importer.import(fields[0]);
    if (!this.#executing) throw new AdapterError(`"${kind}" came before its chain was loaded`);

    const { executor, traceVM } = this.#executing;
    switch (kind) {
      case "open":
      case "transact":
      case "close":
        traceVM.record({ kind, fields });
        return executor.perform({ kind, fields });
      case "nonce":
        return ["nonce", ...(await executor.nonceAndBalance(fields[0]))];
      case "rehearse":
        return traceVM.traceTransaction(fields[0], fields[1], flag(fields[2]));
      case "dump":
        return ["dump", await executor.dump(fields[0])];
      default:
        throw new AdapterError(`"${kind}" is no request at execute depth`);
    }
  }

  /**
   * @param {string} depth
   * @param {Genesis} genesis
   * @returns {Promise<Message>}
   */
  async #load(depth, genesis) {
    this.#importer = this.#executing = undefined;
    if (depth === "import") {
      this.#importer = await Importer.create(genesis);
      return ["loaded", await this.#importer.stateRoot()];
    }
    const executor = await Executor.create(genesis);
    this.#executing = { executor, traceVM: new TraceVM(genesis) };
    return ["loaded", executor.roots[0]];
  }
}
