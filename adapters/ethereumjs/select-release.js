// Usage: node select-release.js VERSION
// Installs a release of @ethereumjs/vm into `selected/`, with the dependencies of its day. Its
// version ranges would otherwise bring in a later EVM, with later fixes.

import { execFileSync } from "node:child_process";
import { install } from "./npm-install.js";

/** The packages of one release are published a few minutes apart. */
const PUBLISHING_MS = 60 * 60 * 1000;

const version = process.argv[2];
/** @type {Record<string, string>} */
const published = JSON.parse(
  execFileSync("npm", ["view", "@ethereumjs/vm", "time", "--json"], { encoding: "utf8" }),
);
if (!(version in published)) {
  console.error(
    `@ethereumjs/vm has no release ${version}; \`npm view @ethereumjs/vm versions\` lists them`,
  );
  process.exit(1);
}
const before = new Date(Date.parse(published[version]) + PUBLISHING_MS).toISOString();
const dependencies = { "@ethereumjs/vm": version, "@ethereumjs/blockchain": "*" };
install({ "package.json": { dependencies } }, [`--before=${before}`]);
