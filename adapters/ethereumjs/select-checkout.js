// Usage: node select-checkout.js PATH
// Compiles the libraries of an ethereumjs-monorepo checkout into `selected/`. The checkout needs no
// install or build of its own, and nothing is written to it.

import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { install, SELECTED } from "./npm-install.js";

const SCOPE = "@ethereumjs/";
const ESBUILD_VERSION = "0.25.12";

const checkout = process.argv[2];

/** @param {string} path */
const readJson = (path) => JSON.parse(readFileSync(join(checkout, path), "utf8"));

// A workspace of the packages that the adapter needs, without their development tools.
/** @type {Record<string, object>} */
const files = {};
const folders = new Set(["packages/vm", "packages/blockchain"]);
for (const folder of folders) {
  const { name, version, dependencies = {} } = readJson(`${folder}/package.json`);
  files[`${folder}/package.json`] = {
    name,
    version,
    dependencies,
    type: "module",
    exports: "./dist/esm/index.js",
  };
  for (const dependency of Object.keys(dependencies)) {
    if (dependency.startsWith(SCOPE)) folders.add(dependency.replace(SCOPE, "packages/"));
  }
}
files["package.json"] = { workspaces: [...folders], dependencies: { esbuild: ESBUILD_VERSION } };
if (existsSync(join(checkout, "package-lock.json")))
  files["package-lock.json"] = readJson("package-lock.json");
install(files, []);

for (const folder of folders) {
  const [source, output] = [
    join(checkout, folder, "src/index.ts"),
    join(SELECTED, folder, "dist/esm/index.js"),
  ];
  const flags = [
    "--bundle",
    "--packages=external",
    "--format=esm",
    "--platform=node",
    "--log-level=error",
  ];
  execFileSync(
    join(SELECTED, "node_modules/.bin/esbuild"),
    [source, `--outfile=${output}`, ...flags],
    { stdio: "inherit" },
  );
}
