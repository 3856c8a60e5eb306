import { posix } from "node:path";
import {
  type FilesystemGrepOptions,
  type FilesystemGrepResult,
  UnsupportedGrepPatternError,
} from "@mastra/core/workspace";
import { readBounded } from "../bounded.js";
import { hasCode } from "../errors.js";
import type { Files } from "../files.js";

/**
 * Searches under root, an absolute path, inside the sandbox. Where that cannot give the
 * whole answer it throws the error on which Mastra reads the files and searches them itself.
 */
export async function grep(
  files: Files,
  root: string,
  options: FilesystemGrepOptions,
): Promise<FilesystemGrepResult[]> {
  const { pattern, caseSensitive, includeHidden, contextLines = 0 } = options;
  const { maxCountPerFile = Infinity, maxTotalMatches = Infinity } = options;
  const found = await files
    .search(pattern, { path: root, ignoreCase: !caseSensitive, limit: 20_000 })
    .catch((error) => {
      throw hasCode(error, "invalid") ? new UnsupportedGrepPatternError(pattern, error.message) : error;
    });

  const regexp = new RegExp(pattern, caseSensitive ? "" : "i");
  const results: FilesystemGrepResult[] = [];
  let lines: string[] = [];
  let total = 0;
  for (const { path: absolute, line, text } of found.matches) {
    if (total >= maxTotalMatches) break;
    const path = posix.relative(root, absolute) || posix.basename(absolute);
    if (!includeHidden && /(^|\/)\./.test(path)) continue;
    let result = results.at(-1);
    if (result?.path !== path) {
      results.push((result = { path, matches: [] }));
      if (contextLines > 0)
        lines = (await readBounded(files, absolute))
          .toString()
          .replace(/\r?\n$/, "")
          .split(/\r?\n/);
    }
    if (result.matches.length >= maxCountPerFile) continue;
    const context = contextLines > 0 && {
      before: lines.slice(Math.max(0, line - 1 - contextLines), line - 1),
      after: lines.slice(line, line + contextLines),
    };
    result.matches.push({ line, column: Math.max(0, text.search(regexp)), text, ...context });
    total++;
  }
  if (found.truncated && total < maxTotalMatches)
    throw new UnsupportedGrepPatternError(pattern, "it matches too many lines");
  return results;
}
