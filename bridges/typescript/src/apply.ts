// Bringing a sandbox's work home.

import type { Target } from "./connection.js";
import { invalidOption } from "./errors.js";
import { checkOptions, plain } from "./values.js";

export interface ApplyOptions {
  /** The folder to apply to. The default is the spec's repo. */
  dir?: string;
  /** The only files and folders to apply. Each begins at dir. */
  paths?: string[];
  /** Writes conflict markers where both sides have changed the same lines. By default such a file is left out. */
  markers?: boolean;
  /** Changes nothing, and says what would be applied. */
  dryRun?: boolean;
}

/** What an apply did. */
export interface Applied {
  dir: string;
  /** kind is "added", "modified" or "deleted", and merged says that the file had been changed at home too. */
  files: { path: string; kind: string; merged: boolean; hasMarkers: boolean }[];
  /** Oldest first. */
  commits: { id: string; subject: string }[];
  /** The work that did not come home, or not as a commit. path is empty for whole commits. */
  leftOut: { path: string; reason: string }[];
  /** Counts the new files that git ignores, or that are in a virtual environment. */
  ignored: number;
}

export async function apply({ connection, sandboxId }: Target, options: ApplyOptions): Promise<Applied> {
  checkOptions(options, ["dir", "paths", "markers", "dryRun"]);
  if (!Array.isArray(options.paths ?? [])) throw invalidOption("paths", "it is not an array");
  const { dir, files, commits, leftOut, ignored } = await connection.withLocalFiles((local) =>
    local.call((c) => c.snapshots.apply({ sandboxId, ...options })),
  );
  return { dir, files: files.map(plain), commits: commits.map(plain), leftOut: leftOut.map(plain), ignored };
}
