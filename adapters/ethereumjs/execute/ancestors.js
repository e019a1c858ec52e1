// Replaces the blockchain at execute depth, where BLOCKHASH is all that reads it.

export class Ancestors {
  #parentNumber = 0n;
  /** @type {Uint8Array[]} */
  #hashes = [];

  /**
   * @param {bigint} number Of the open block.
   * @param {Uint8Array[]} hashes From its parent's back.
   */
  set(number, hashes) {
    this.#parentNumber = number - 1n;
    this.#hashes = hashes;
  }

  /** @param {number} number */
  async getBlock(number) {
    const hash = this.#hashes[Number(this.#parentNumber) - number] ?? new Uint8Array(32);
    return { hash: () => hash };
  }

  async putBlock() {}

  shallowCopy() {
    return this;
  }
}
