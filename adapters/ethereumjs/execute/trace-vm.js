// Traces transactions on a second VM that has been through the same actions.
//
// A checkpoint or a copy would not do. Neither covers all that a VM carries from one transaction to
// the next, such as transient storage, so the trace would miss a leak or cause one.

import { Executor } from "./executor.js";
import { util } from "../packages.js";
import { trace } from "./tracer.js";

/** @import { Action } from "./executor.js" */
/** @import { Genesis } from "../genesis.js" */
/** @import { Message } from "../wire.js" */

export class TraceVM {
  #genesis;
  /** @type {Action[]} */
  #history = [];
  /**
   * The second VM, which has done the first `done` actions and then the traced transaction.
   * @type {{ executor: Executor, done: number, traced: Uint8Array[] } | undefined}
   */
  #last;

  /** @param {Genesis} genesis */
  constructor(genesis) {
    this.#genesis = genesis;
  }

  /** @param {Action} action */
  record(action) {
    this.#history.push(action);
  }

  /**
   * @param {Uint8Array} envelope
   * @param {Uint8Array} sender
   * @param {boolean} detailed
   * @returns {Promise<Message>}
   */
  async traceTransaction(envelope, sender, detailed) {
    const [executor, fields] = [await this.#catchUp(), [envelope, sender]];
    const { steps, creations } = await trace(executor.vm, detailed, () =>
      executor.perform({ kind: "transact", fields }),
    );
    this.#last = { executor, done: this.#history.length, traced: fields };
    return ["trace", steps, creations];
  }

  /** Goes on from the last trace if that transaction was then really sent, and else starts over. */
  async #catchUp() {
    const last = this.#last;
    const next = last && this.#history[last.done];
    const canResume =
      last &&
      next?.kind === "transact" &&
      last.traced.every((field, index) => util.equalsBytes(field, next.fields[index]));
    const executor = canResume ? last.executor : await Executor.create(this.#genesis);
    for (const action of this.#history.slice(canResume ? last.done + 1 : 0))
      await executor.perform(action);
    return executor;
  }
}
