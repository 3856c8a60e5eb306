// Text for a model, in bounded memory.

import { StringDecoder } from "node:string_decoder";
import type { ReadResult } from "deepagents";

/** Keeps the start and the end of a text, which is where a command says what matters. */
export class HeadAndTail {
  readonly #half: number;
  #head = "";
  #tail = "";
  #length = 0;

  constructor(limit: number) {
    this.#half = Math.max(1, Math.floor(limit / 2));
  }

  add(text: string): void {
    const room = this.#half - this.#head.length;
    this.#length += text.length;
    this.#head += text.slice(0, room);
    this.#tail += text.slice(room);
    if (this.#tail.length > 2 * this.#half) this.#tail = this.#tail.slice(-this.#half);
  }

  get truncated(): boolean {
    return this.#length > 2 * this.#half;
  }

  toString(): string {
    if (!this.truncated) return this.#head + this.#tail;
    const gap = `\n[${this.#length - 2 * this.#half} characters left out]\n`;
    return (this.#head + gap + this.#tail.slice(-this.#half)).toWellFormed();
  }
}

const maxPage = 1 << 20;
/** How far past a page to read, only to count the lines. */
const maxCounted = 32 << 20;

/** Yields a text's lines, a chunk's worth at a time. Only "\n" ends one, as for grep -n. */
async function* linesOf(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<{ lines: string[]; size: number }> {
  const decoder = new StringDecoder();
  let open = "";
  for await (const chunk of chunks) {
    const lines = decoder.write(chunk).split("\n");
    lines[0] = open.length > maxPage ? open : open + lines[0];
    open = lines.pop() ?? "";
    yield { lines, size: chunk.length };
  }
  open += decoder.end();
  if (open) yield { lines: [open], size: 0 };
}

/** Returns up to limit lines from offset, without their numbers: deepagents adds those. */
export async function page(chunks: AsyncIterable<Uint8Array>, offset: number, limit: number): Promise<ReadResult> {
  const kept: string[] = [];
  let room = maxPage;
  let total = 0;
  let past = 0;
  for await (const { lines, size } of linesOf(chunks)) {
    for (const line of lines) {
      if (total++ < offset || kept.length >= limit || room <= 0) continue;
      kept.push(line.length > maxPage ? `${line.slice(0, maxPage)} [line cut]` : line.replace(/\r$/, ""));
      room -= line.length + 1;
    }
    if (kept.length > 0 && total > offset + kept.length) past += size;
    if (past > maxCounted) break;
  }
  if (total === 0) return { content: "System reminder: File exists but has empty contents" };
  if (kept.length === 0) return { error: `offset ${offset} is past the end: the file has ${total} lines` };
  const endLine = offset + kept.length;
  return {
    content: kept.join("\n"),
    startLine: offset + 1,
    endLine,
    totalLines: past > maxCounted ? undefined : total,
    nextOffset: endLine < total ? endLine : undefined,
  };
}
