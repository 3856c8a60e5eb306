import { StringDecoder } from "node:string_decoder";
import { whole } from "./values.js";

/** What becomes of the output of a command or a cell. */
export interface OutputOptions {
  /** Gets all of the text as it comes, and never half a character. A promise is awaited. */
  onStdout?: (text: string) => unknown;
  onStderr?: (text: string) => unknown;
  /** How many bytes of each stream the result keeps: the first 16 MiB by default. */
  maxOutput?: number;
}

export const outputOptions = ["onStdout", "onStderr", "maxOutput"] as const;

/** Keeps the start of one stream, and passes all of it on as text. */
class Capture {
  dropped = 0;
  readonly #kept: Uint8Array[] = [];
  readonly #decoder = new StringDecoder();
  readonly #onText: OutputOptions["onStdout"];
  #room: number;

  constructor(room: number, onText: OutputOptions["onStdout"]) {
    this.#room = room;
    this.#onText = onText;
  }

  async add(data: Uint8Array): Promise<void> {
    const kept = data.subarray(0, this.#room);
    if (kept.length > 0) this.#kept.push(kept);
    this.#room -= kept.length;
    this.dropped += data.length - kept.length;
    const text = this.#onText && this.#decoder.write(data);
    if (text) await this.#onText?.(text);
  }

  async end(): Promise<string> {
    const rest = this.#decoder.end();
    if (rest) await this.#onText?.(rest);
    const kept = Buffer.concat(this.#kept);
    // A decoder holds back a character that the limit has cut.
    return this.dropped > 0 ? new StringDecoder().write(kept) : kept.toString();
  }
}

/** The output that a result holds. */
export interface Captured {
  stdout: string;
  stderr: string;
  /** The bytes past maxOutput. */
  stdoutDropped: number;
  stderrDropped: number;
}

/** Captures both streams. */
export class Collector {
  readonly stdout: Capture;
  readonly stderr: Capture;

  constructor({ onStdout, onStderr, maxOutput = 16 << 20 }: OutputOptions) {
    this.stdout = new Capture(whole("maxOutput", maxOutput), onStdout);
    this.stderr = new Capture(maxOutput, onStderr);
  }

  async end(): Promise<Captured> {
    return {
      stdout: await this.stdout.end(),
      stderr: await this.stderr.end(),
      stdoutDropped: this.stdout.dropped,
      stderrDropped: this.stderr.dropped,
    };
  }
}
