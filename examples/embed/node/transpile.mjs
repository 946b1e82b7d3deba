// Turns the component into an ES module with types, as `jco transpile` does.
// Usage: node transpile.mjs rampmeter.wasm

import { writeFile } from "node:fs/promises";
import { join } from "node:path";

import { transpile, writeFiles } from "@bytecodealliance/jco-transpile";

const outDir = join(import.meta.dirname, "generated");
const { files } = await transpile(process.argv[2], { name: "rampmeter", outDir });
await writeFiles(files);
await writeFile(join(outDir, "package.json"), '{ "type": "module" }\n');
