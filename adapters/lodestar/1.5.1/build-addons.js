// Compiles the two native packages against the headers that came with this Node.js, which node-gyp
// would otherwise download.

import { execFileSync } from "node:child_process";
import { resolve } from "node:path";

const env = { ...process.env, npm_config_nodedir: resolve(process.execPath, "../..") };
execFileSync("npm", ["rebuild", "snappy", "bcrypto"], { env, stdio: "inherit" });
