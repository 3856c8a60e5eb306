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

export { Client, type ClientOptions, type Volume } from "./client.js";
export { type ErrorCode, TiffinError } from "./errors.js";
export { type AuditEvent, type Change, type Metrics, type Preview, Sandbox } from "./sandbox.js";

export type { CellOptions, Code, ContextInfo, ContextSpec, Display, Execution } from "./code.js";
export type { Command, CommandOptions, Commands, ProcessInfo } from "./commands.js";
export type { Chunk, Exit, Refusal, Result } from "./events.js";
export type * from "./files.js";
export type { OutputOptions } from "./output.js";
export type { Output, Process, TerminalSize } from "./process.js";
export type { Info, Limits, Mount, Network, Snapshot, Spec } from "./spec.js";
export type { Abortable } from "./values.js";
