/**
 * Self-hosted sandboxes for AI agents.
 *
 * ```ts
 * await using sandbox = await Sandbox.create();
 * const { stdout } = await sandbox.commands.run("echo hello");
 * ```
 *
 * @module
 */

export type { BuildContext, BuildOptions } from "./build.js";
export { Client, type ClientOptions, type DiskUsage, type Usage, type Volume } from "./client.js";
export { type ErrorCode, TiffinError } from "./errors.js";
export { type Change, type ListOptions, type Metrics, type Preview, Sandbox } from "./sandbox.js";

export type { AuditEvent } from "./audit.js";
export type { CellOptions, Code, ContextInfo, ContextSpec, Display, Execution } from "./code.js";
export type { Command, CommandOptions, Commands, ProcessInfo } from "./commands.js";
export type { Chunk, Exit, Refusal, Result } from "./events.js";
export type * from "./files.js";
export type { OutputOptions } from "./output.js";
export type { Output, Process, TerminalSize } from "./process.js";
export type { End, Info, Limits, Mount, Network, Snapshot, Spec, Stop } from "./spec.js";
export type { Abortable } from "./values.js";
export type { Applied, ApplyOptions } from "./apply.js";
