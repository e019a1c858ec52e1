// Loads EthereumJS: the release or checkout in `selected/`, or else the pinned one.

import { existsSync, readFileSync } from "node:fs";

const selected = new URL("selected/node_modules/@ethereumjs/", import.meta.url);
const scope = existsSync(selected)
  ? selected
  : new URL("node_modules/@ethereumjs/", import.meta.url);

/** @param {string} name */
const load = (name) => import(new URL(`${name}/dist/esm/index.js`, scope).href);

/** @type {string} */
export const version = JSON.parse(readFileSync(new URL("vm/package.json", scope), "utf8")).version;

/** @type {typeof import("@ethereumjs/block")} */
export const blocks = await load("block");
/** @type {typeof import("@ethereumjs/blockchain")} */
export const blockchains = await load("blockchain");
/** @type {typeof import("@ethereumjs/common")} */
export const commons = await load("common");
/** @type {typeof import("@ethereumjs/statemanager")} */
export const states = await load("statemanager");
/** @type {typeof import("@ethereumjs/tx")} */
export const transactions = await load("tx");
/** @type {typeof import("@ethereumjs/util")} */
export const util = await load("util");
/** @type {typeof import("@ethereumjs/vm")} */
export const vms = await load("vm");
