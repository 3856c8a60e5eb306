// Runs cells for Tiffin's guest, on Node.js 18 or later. repl.go has the protocol.
//
// Node runs its standard input as a script, so the block keeps these names out of
// the global scope, which is the cells'.
"use strict";
{
  const fs = require("node:fs");
  const inspector = require("node:inspector");
  const net = require("node:net");
  const readline = require("node:readline");
  const util = require("node:util");
  const v8 = require("node:v8");
  const vm = require("node:vm");

  /** @typedef {{code: string, count: number, env?: string[]}} Cell */
  /** @typedef {{value: unknown}} Boxed A value that is not awaited by accident. */

  const CELLS = 3;
  const ANSWERS = 4;
  const IMPORT = /(?<![.\w$])import(?:(?=\s*\()|\s*(?:([\w$\s,{}*]+?)\s*from\s*)?("[^"\n]+"|'[^'\n]+'))/g;

  const session = new inspector.Session();
  session.connect();

  /** What the inspector and the cells reach through the global `__tiffin`. */
  const hooks = {
    /** @type {() => void} */
    start() {},
    /** @type {unknown} */
    value: undefined,
    /** @type {(name: string, options?: ImportCallOptions) => Promise<unknown>} */
    import: (name, options) => import(name, options),
  };
  const start = new vm.Script("__tiffin.start()", { filename: "[stdin]" });

  /** @type {((reason: Error) => void) | undefined} Fails the running cell. */
  let abandon;

  /**
   * The promise of each cell that has not settled. If one were collected, the
   * inspector would say so from within the collector, which crashes Node 24.
   * @type {Map<Cell, Promise<unknown>>}
   */
  const unsettled = new Map();

  /** @type {(fd: number, data: Uint8Array) => void} */
  const writeAll = (fd, data) => {
    for (let done = 0; done < data.length; ) {
      done += fs.writeSync(fd, data, done);
    }
  };

  /** @type {(line: string) => void} */
  const answer = (line) => writeAll(ANSWERS, Buffer.from(`${line}\n`));

  /** @type {(kind: string, content: object) => void} */
  const send = (kind, content) => answer(`${kind} ${JSON.stringify(content)}`);

  /**
   * Returns a stream that writes at once and keeps no state, so that output is
   * never late and an interrupt in the middle of a write leaves nothing stuck.
   * @type {(fd: number) => import("node:stream").Writable}
   */
  const directStream = (fd) => {
    const stream = new (require("node:stream").Writable)();
    /** @type {(chunk: string | Uint8Array, ...rest: any[]) => boolean} */
    const write = (chunk, ...rest) => {
      const encoding = typeof rest[0] === "string" ? /** @type {BufferEncoding} */ (rest[0]) : "utf8";
      writeAll(fd, typeof chunk === "string" ? Buffer.from(chunk, encoding) : chunk);
      if (typeof rest.at(-1) === "function") process.nextTick(rest.at(-1));
      return true;
    };
    return Object.assign(stream, { fd, write });
  };

  /**
   * Returns every form of a value, by media type. One that fails is left out.
   * @type {(value: any) => Record<string, unknown>}
   */
  const bundleOf = (value) => {
    /** @type {Record<string, unknown>} */
    const bundle = {};
    /** @type {(forms: () => object) => void} */
    const add = (forms) => {
      try {
        Object.assign(bundle, JSON.parse(JSON.stringify(forms())));
      } catch {
        // The other forms stand.
      }
    };
    add(() => ({ "text/plain": util.inspect(value, { customInspect: false, depth: 0 }) }));
    add(() => ({ "text/plain": util.inspect(value, { depth: 4 }) }));
    if (typeof value === "object" && value !== null) {
      const plain = Array.isArray(value) || Object.getPrototypeOf(value) === Object.prototype;
      add(() => value[Symbol.for("Jupyter.display")]?.() ?? (plain ? { "application/json": value } : {}));
    }
    return bundle;
  };

  /** @type {(...values: unknown[]) => void} */
  const display = (...values) => {
    for (const value of abandon ? values : []) send("display_data", { data: bundleOf(value) });
  };

  /** @type {(code: string) => boolean} */
  const parses = (code) => {
    try {
      new vm.Script(`async () => {${code}\n}`);
      return true;
    } catch {
      return false;
    }
  };

  /**
   * Returns what does the work of an import, which the inspector cannot run.
   * @type {(names?: string, module?: string) => string}
   */
  const importCall = (names, module) => {
    if (!module) return "__tiffin.import";
    const call = `await __tiffin.import(${module})`;
    if (!names) return call;
    const [, first, all, some] = /^([\w$]+)?[\s,]*(?:\*\s*as\s+([\w$]+)|\{([^}]*)\})?/.exec(names) ?? [];
    const bindings = [first && `{default: ${first}}`, all, some && `{${some.replace(/\sas\s/g, ": ")}}`];
    return `const ${bindings.filter(Boolean).map((binding) => `${binding} = ${call}`).join(", ")}`;
  };

  const isTypeScript = process.argv.splice(2).includes("typescript");

  /**
   * Returns TypeScript as JavaScript, by Node's own means or else with the project's compiler.
   * @type {(code: string) => string}
   */
  const stripTypes = (code) => {
    const { stripTypeScriptTypes } = /** @type {any} */ (require("node:module"));
    if (!stripTypeScriptTypes) return compileTypes(code);
    const { emitWarning } = process;
    process.emitWarning = () => {}; // It would say that the function is experimental.
    try {
      return stripTypeScriptTypes(code); // which keeps the line numbers
    } catch {
      return stripTypeScriptTypes(code, { mode: "transform" }); // which also takes an enum
    } finally {
      process.emitWarning = emitWarning;
    }
  };

  /** @type {(code: string) => string} */
  const compileTypes = (code) => {
    let compiler;
    try {
      compiler = require(require.resolve("typescript"));
    } catch {
      throw new Error(`Node.js ${process.versions.node} cannot run TypeScript: use 22.13 or later, or install typescript`);
    }
    const compilerOptions = { target: "esnext", module: "preserve", verbatimModuleSyntax: true };
    return compiler.transpileModule(code, { compilerOptions }).outputText;
  };

  /** @type {(code: string) => string} */
  const prepare = (code) => {
    /** @type {(change: (text: string, call: string, at: number) => string) => string} */
    const rewrite = (change) => code.replace(IMPORT, (text, names, module, at) => change(text, importCall(names, module), at));
    // Only in a string or a comment can an @ go in front without breaking the code.
    /** @type {(place: number) => boolean} */
    const quoted = (place) => parses(rewrite((_, call, at) => (at === place ? `@${call}` : call)));
    const script = rewrite((text, call, at) => (quoted(at) ? text : call));
    return /^\s*\{[^]*\}\s*$/.test(script) && parses(`(${script})`) ? `(${script})` : script;
  };

  /** @type {(remote: inspector.Runtime.RemoteObject) => unknown} */
  const valueOf = ({ objectId, value, unserializableValue }) => {
    if (!objectId) return unserializableValue ? vm.runInThisContext(unserializableValue) : value;
    const functionDeclaration = "function () { 'use strict'; __tiffin.value = this; }";
    session.post("Runtime.callFunctionOn", { objectId, functionDeclaration });
    session.post("Runtime.releaseObjectGroup", { objectGroup: "cell" });
    return hooks.value;
  };

  /**
   * Evaluates a cell as a browser's console does, which allows await at the top
   * and a second `const` of the same name.
   * @type {(cell: Cell) => Promise<Boxed>}
   */
  const evaluate = (cell) =>
    new Promise((resolve, reject) => {
      const name = `cell-${cell.count}`;
      let script;
      try {
        script = prepare(isTypeScript ? stripTypes(cell.code) : cell.code);
      } catch (error) {
        answer("started"); // The guest heeds nothing before this.
        throw error;
      }
      const expression = `${script}\n//# sourceURL=${name}`;
      const request = { expression, replMode: true, awaitPromise: true, objectGroup: "cell" };
      /** @type {(error: Error | null, reply: inspector.Runtime.EvaluateReturnType) => void} */
      const settle = (error, reply) => {
        unsettled.delete(cell);
        if (error) return reject(interrupted()); // the inspector fails only if it is stopped
        const value = valueOf(reply.result);
        if (!reply.exceptionDetails) {
          return util.types.isPromise(value) ? void value.then((value) => resolve({ value }), reject) : resolve({ value });
        }
        if (value instanceof SyntaxError && !value.stack?.includes(name)) {
          value.stack = `${value}\n    at ${name}:${reply.exceptionDetails.lineNumber + 1}`;
        }
        reject(value);
      };
      abandon = reject;
      hooks.start = () => {
        const stop = v8.promiseHooks.onInit((promise) => {
          unsettled.set(cell, promise); // the first that the cell makes is its own
          stop();
        });
        answer("started");
        session.post("Runtime.evaluate", request, settle);
      };
      try {
        start.runInThisContext({ breakOnSigint: true });
      } catch {
        reject(interrupted());
      }
    });

  const interrupted = () => Object.assign(new Error("the cell was interrupted"), { name: "Interrupted", stack: "" });

  /** @type {(error: unknown) => {ename: string, evalue: string, traceback: string[]}} */
  const describe = (error) => {
    if (!(error instanceof Error)) {
      const text = String(bundleOf(error)["text/plain"]);
      return { ename: "Uncaught", evalue: text, traceback: [`Uncaught ${text}`] };
    }
    const own = /^\s+at .*(\[stdin\]|node:(inspector|vm)|new Promise \(<anonymous>\))/;
    const traceback = String(error.stack).split("\n").filter((line) => !own.test(line));
    return { ename: String(error.name), evalue: String(error.message), traceback };
  };

  /** @type {(cell: Cell) => Promise<void>} */
  const run = async (cell) => {
    const undo = (cell.env ?? []).map((entry) => {
      const name = entry.slice(0, entry.indexOf("="));
      const before = process.env[name];
      process.env[name] = entry.slice(name.length + 1);
      return () => (before === undefined ? delete process.env[name] : (process.env[name] = before));
    });
    let status = 0;
    try {
      const { value } = await evaluate(cell);
      if (value !== undefined) send("execute_result", { data: bundleOf(value) });
    } catch (error) {
      send("error", describe(error));
      status = 1;
    }
    abandon = undefined;
    for (const restore of undo) restore();
    answer(`done ${status}`);
  };

  Object.defineProperty(globalThis, "__tiffin", { value: hooks });
  Object.assign(globalThis, { display });
  Object.defineProperty(process, "stdout", { value: directStream(1) });
  Object.defineProperty(process, "stderr", { value: directStream(2) });
  process.on("SIGINT", () => abandon?.(interrupted()));
  // A stray error in a timer or a promise is no reason to lose the state.
  process.on("uncaughtException", (error) => console.error(describe(error).traceback.join("\n")));
  readline
    .createInterface({ input: new net.Socket({ fd: CELLS, writable: false }) })
    .on("line", (line) => void run(JSON.parse(line)));
}
