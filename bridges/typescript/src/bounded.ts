// Frameworks take files whole, and a sandbox decides how large they are.

import { TiffinError } from "./errors.js";
import type { Files } from "./files.js";
import { concat } from "./values.js";

const maxBytes = 256 << 20;

/** Reads a file, unless it would take an unreasonable share of this program's memory. */
export async function readBounded(files: Files, path: string): Promise<Buffer> {
  const data = await concat(files.open(path, { length: maxBytes + 1 }));
  if (data.length > maxBytes)
    throw new TiffinError("limit", `${path} is over 256 MiB: use a command to take a part of it`);
  return data;
}
