/**
 * A sandbox, its process manager and its file system, for Mastra.
 *
 * ```ts
 * const sandbox = new TiffinSandbox();
 * const workspace = new Workspace({ sandbox, filesystem: sandbox.filesystem });
 * ```
 *
 * @module
 */

export { TiffinFilesystem } from "./filesystem.js";
export type { TiffinProcessManager } from "./processes.js";
export { TiffinSandbox, type TiffinSandboxOptions } from "./sandbox.js";
