// The tries hold only hashed keys, so a dump needs a record of the addresses and slots written.

import { createStateManager } from "../api.js";
import { util } from "../packages.js";
import { hex, integer } from "../wire.js";

/** @import { MerkleStateManager } from "@ethereumjs/statemanager" */
/** @import { Address } from "@ethereumjs/util" */
/** @import { Message } from "../wire.js" */

export class Preimages {
  #state;
  /** @type {Map<string, { address: Address, slots: Map<string, Uint8Array> }>} */
  #written = new Map();

  /** @param {MerkleStateManager} state */
  constructor(state) {
    this.#state = state;
    const [putAccount, putStorage] = [state.putAccount.bind(state), state.putStorage.bind(state)];
    state.putAccount = (address, account) => {
      this.#record(address);
      return putAccount(address, account);
    };
    state.putStorage = (address, slot, value) => {
      this.#record(address).slots.set(hex(slot), slot);
      return putStorage(address, slot, value);
    };
  }

  /** @param {Address} address */
  #record(address) {
    const key = hex(address.bytes);
    const entry = this.#written.get(key) ?? { address, slots: new Map() };
    this.#written.set(key, entry);
    return entry;
  }

  /**
   * Reads from the tries alone, and leaves the VM's root and caches as they are.
   * @param {Uint8Array} root
   * @returns {Promise<Message>}
   */
  async dump(root) {
    const state = createStateManager(this.#state.common, this.#state["_trie"].shallowCopy(false));
    await state.setStateRoot(root);
    const accounts = [];
    for (const { address, slots } of this.#written.values()) {
      const account = await state.getAccount(address);
      if (!account) continue;
      const storage = [];
      for (const slot of slots.values()) {
        const value = integer(await state.getStorage(address, slot));
        if (value !== 0n) storage.push([util.unpadBytes(slot), value]);
      }
      accounts.push([
        address.bytes,
        account.nonce,
        account.balance,
        await state.getCode(address),
        storage,
      ]);
    }
    return accounts;
  }
}
