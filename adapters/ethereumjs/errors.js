// EthereumJS throws both to reject its input and when it breaks. This file tells the two apart.

/** @import { VM } from "@ethereumjs/vm" */
/** @import { Message } from "./wire.js" */

/** What JavaScript throws at buggy code, and no validation rule throws on purpose. */
const RUNTIME_ERRORS = [TypeError, RangeError, ReferenceError, SyntaxError];
const CLIENT_FRAME = /at (?:async )?(\S+) \(.*\/(?:node_modules|selected)\//;

/** A request that the adapter cannot carry out. */
export class AdapterError extends Error {}

/** An exception that left the EVM, which reports every legal failure in its result. */
class EvmCrash extends Error {}

/** @param {VM} vm */
export function watchForCrashes({ evm }) {
  const runCall = evm.runCall.bind(evm);
  evm.runCall = (options) =>
    runCall(options).catch((cause) => {
      throw cause instanceof EvmCrash ? cause : new EvmCrash("the EVM threw", { cause });
    });
}

/**
 * An exception's message, without the description of the block that EthereumJS appends. That would
 * give one rule a different cause in each fork.
 * @param {unknown} error
 */
export function reason(error) {
  const message = error instanceof Error ? error.message : String(error);
  return message.replace(/ \(?(vm hf=|block (header )?number=|tx type=).*/s, "");
}

/**
 * Why the VM refused a transaction or a block. Throws the exception on if it is no refusal.
 * @param {unknown} error
 */
export function rejection(error) {
  if ([EvmCrash, ...RUNTIME_ERRORS].some((kind) => error instanceof kind)) throw error;
  return reason(error);
}

/**
 * The reply to a batch that an exception ended.
 * @param {unknown} thrown
 * @returns {Message}
 */
export function failureReply(thrown) {
  if (thrown instanceof AdapterError) return ["error", thrown.message];
  const error = thrown instanceof EvmCrash ? thrown.cause : thrown;
  const stack = (error instanceof Error && error.stack) || "";
  const location = CLIENT_FRAME.exec(stack)?.[1];
  if (location === undefined && !(thrown instanceof EvmCrash))
    return ["error", stack || reason(error)];
  return ["panic", `${reason(error)}, in ${location ?? "the EVM"}`];
}
