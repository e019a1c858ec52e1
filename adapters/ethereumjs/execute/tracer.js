// Records the steps of a transaction.
//
// The EVM's `step` event comes after an instruction's gas is worked out, lacks the return data, and
// in older releases is skipped when that gas runs out. So this wraps the interpreter's own step.

import crc32 from "crc-32";
import { createCommon, createVM } from "../api.js";

/** @import { ExecResult, Message as Call } from "@ethereumjs/evm" */
/** @import { VM } from "@ethereumjs/vm" */
/** @import { Message } from "../wire.js" */

/** @typedef {NonNullable<ExecResult["runState"]>} RunState */
/** @typedef {RunState["interpreter"]} Interpreter */

const MAX_STEPS = 100_000;
const STACK_ITEMS = 7;
const CHECKSUM_BYTES = 4096;
const STOP = 0x00;

/** @type {Interpreter | undefined} */
let prototype;

/** The class is not exported, but a result holds an instance. */
async function interpreterPrototype() {
  const { evm } = await createVM({ common: createCommon(1n, [{ name: "chainstart", block: 0 }]) });
  const { runState } = await evm.runCode({ code: Uint8Array.of(STOP) });
  return /** @type {Interpreter} */ (Object.getPrototypeOf(runState?.interpreter));
}

/**
 * @param {VM} vm
 * @param {boolean} detailed
 * @param {() => Promise<unknown>} transact
 */
export async function trace(vm, detailed, transact) {
  /** @type {Message[]} */
  const steps = [];
  /** @param {RunState} state */
  const record = (state) => steps.length < MAX_STEPS && steps.push(step(state, detailed));
  /** @type {Call[]} */
  const creating = [];
  /** @param {Call} call */
  const recordCreation = (call) => void (call.to ?? creating.push(call));

  prototype ??= await interpreterPrototype();
  const { runStep } = prototype;
  prototype.runStep = async function (opcode) {
    const state = this["_runState"];
    record(state);
    await runStep.call(this, opcode);
    // Other clients show a STOP where the code runs out.
    if (state.programCounter >= state.code.length) record(state);
  };
  vm.evm.events?.on("beforeMessage", recordCreation);
  try {
    await transact();
  } finally {
    prototype.runStep = runStep;
    vm.evm.events?.off("beforeMessage", recordCreation);
  }
  // The EVM has filled in each address by now.
  return { steps, creations: creating.flatMap((call) => (call.to ? [call.to.bytes] : [])) };
}

/**
 * @param {RunState} state
 * @param {boolean} detailed
 * @returns {Message}
 */
function step(state, detailed) {
  const { programCounter, stack } = state;
  const memorySize = Number(state.memoryWordCount) * 32;
  const position = [
    state.env.depth + 1,
    programCounter,
    state.code[programCounter] ?? STOP,
    state.gasLeft,
    memorySize,
  ];
  if (!detailed) return [...position, [], []];
  const top = stack.peek(Math.min(stack.length, STACK_ITEMS));
  // The store is allocated in larger pieces than the checked bytes, so it always holds them.
  const memory = state.memory._store.subarray(0, memorySize);
  return [...position, top, [checksum(memory), checksum(state.returnBytes)]];
}

/** @param {Uint8Array} bytes */
function checksum(bytes) {
  return crc32.buf(bytes.subarray(0, CHECKSUM_BYTES)) >>> 0;
}
