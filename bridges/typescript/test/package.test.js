import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { inScratch, root, run } from "./rig.js";

const typed = `import { Sandbox } from "tiffin-sandbox";
await using sandbox = await Sandbox.create();
const { exitCode }: { exitCode: number } = await sandbox.commands.run(["false"]);
console.log(exitCode);
`;

test("the tarball installs in an empty project, and runs its README's first example", () =>
  inScratch(async (cwd) => {
    const { stdout } = await run("npm", ["pack", "--silent", "--ignore-scripts", "--pack-destination", cwd]);
    writeFileSync(join(cwd, "package.json"), "{}");
    await run("npm", ["install", "--prefer-offline", "--no-audit", "--no-fund", `./${stdout.trim()}`], { cwd });
    assert.ok(!existsSync(join(cwd, "node_modules/deepagents")), "the frameworks are optional");

    const readme = readFileSync(join(cwd, "node_modules/tiffin-sandbox/README.md"), "utf8");
    writeFileSync(join(cwd, "hello.mjs"), /```js\n(.*?)```/s.exec(readme)[1]);
    assert.equal((await run(process.execPath, ["hello.mjs"], { cwd })).stdout.trim(), "42");

    writeFileSync(join(cwd, "typed.mts"), typed);
    const types = ["--types", "node", "--typeRoots", join(root, "node_modules/@types")];
    const flags = ["--strict", "--module", "nodenext", "--target", "es2022", ...types];
    await run(join(root, "node_modules/.bin/tsc"), [...flags, "typed.mts"], { cwd });
    assert.equal((await run(process.execPath, ["typed.mjs"], { cwd })).stdout, "1\n");
  }));
