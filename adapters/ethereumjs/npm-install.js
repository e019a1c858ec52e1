// Installs npm packages into `selected/`, which holds any EthereumJS but the pinned one.

import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

export const SELECTED = "selected";

/**
 * Makes the folder an npm project, and installs it.
 * @param {Record<string, object>} files The content of each JSON file, by its path.
 * @param {string[]} flags For `npm install`.
 */
export function install(files, flags) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(SELECTED, path)), { recursive: true });
    writeFileSync(join(SELECTED, path), JSON.stringify(content));
  }
  execFileSync("npm", ["install", "--ignore-scripts", "--no-audit", "--no-fund", ...flags], {
    cwd: SELECTED,
    stdio: "inherit",
  });
}
