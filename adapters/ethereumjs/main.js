// The EthereumJS adapter drives the monorepo's libraries through dissent's adapter protocol, on
// standard input and output. docs/adapters.md specifies the protocol.

import { Client } from "./client.js";
import { failureReply } from "./errors.js";
import { version } from "./packages.js";
import { readFrames, writeFrame } from "./wire.js";

const PROTOCOL_VERSION = 1;

// Standard output belongs to the protocol, and a checkout may hold its owner's debugging prints.
globalThis.console = new console.Console(process.stderr);

// The state manager has promises that drop their errors and never settle.
process.on("unhandledRejection", (error) => {
  writeFrame([failureReply(error)], () => process.exit(1));
});

const client = new Client();
writeFrame([PROTOCOL_VERSION, version]);
for await (const batch of readFrames(process.stdin)) {
  const replies = [];
  try {
    for (const request of batch) replies.push(await client.handle(request));
    writeFrame(replies);
  } catch (error) {
    writeFrame([failureReply(error)]);
  }
}
