import { posix } from "node:path";
import type { Connection, Target } from "./connection.js";
import * as pb from "./gen/tiffin/v1/file_pb.js";
import { type Abortable, bytes, checkOptions, concat, date, pieces, plain, required, whole } from "./values.js";

export interface FileInfo {
  /** Absolute. */
  path: string;
  name: string;
  type: "file" | "directory" | "symlink" | "other";
  size: number;
  /** As chmod takes it. */
  mode: number;
  modifiedAt: Date;
  uid: number;
  gid: number;
  /** Where a symbolic link points. */
  link?: string;
}

/** Text, bytes, or a stream of any size, such as `fs.createReadStream` returns. */
export type Content = string | Uint8Array | AsyncIterable<string | Uint8Array>;

export interface ReadOptions extends Abortable {
  offset?: number;
  /** The default is to the end. */
  length?: number;
}

export interface WriteOptions extends Abortable {
  /** The default keeps that of an existing file, and gives a new one 0o644. */
  mode?: number;
  append?: boolean;
}

export interface GlobOptions {
  /** Where a relative pattern starts. The default is the working directory. */
  dir?: string;
  /** 1,000 by default, and at most 100,000. */
  limit?: number;
}

export interface SearchOptions {
  /** The file or folder to search. The default is the working directory. */
  path?: string;
  /** A glob that files must match: by name, or if it holds a slash by path. */
  include?: string;
  /** Takes the pattern as plain text. */
  literal?: boolean;
  ignoreCase?: boolean;
  /** 1,000 by default, and at most 100,000. */
  limit?: number;
}

export interface Match {
  path: string;
  /** Counts from 1. */
  line: number;
  /** The line without its ending, or 2 KiB of it around the match. */
  text: string;
}

export interface FileEvent {
  /** "create", "write", "remove", "rename" (of the old path), "chmod", or "overflow" if events were lost. */
  op: string;
  path: string;
}

/** The changes in a folder. Leaving a loop over it closes it. */
export interface Watcher extends AsyncIterable<FileEvent>, Disposable {
  close(): void;
}

/** A sandbox's files. Relative paths begin at the working directory, and the image needs no tools. */
export class Files {
  readonly #target: Target;
  readonly #who: { sandboxId: string; user: string };

  /** @internal */
  constructor(target: Target, user = "") {
    this.#target = target;
    this.#who = { sandboxId: target.sandboxId, user };
  }

  /** Returns the same files, with another user's rights. */
  as(user: string): Files {
    return new Files(this.#target, user);
  }

  read(path: string, options?: ReadOptions): Promise<Uint8Array> {
    return concat(this.open(path, options));
  }

  /** Reads a file as UTF-8. */
  async readText(path: string, options?: ReadOptions): Promise<string> {
    return (await concat(this.open(path, options))).toString();
  }

  /** Streams a regular file of any size. */
  async *open(path: string, options: ReadOptions = {}): AsyncGenerator<Uint8Array, void> {
    checkOptions(options, ["offset", "length", "signal"]);
    const offset = BigInt(whole("offset", options.offset));
    const length = options.length === undefined ? undefined : BigInt(whole("length", options.length));
    const request = { ...this.#who, path, offset, length };
    const replies = this.#target.connection.stream((c, call) => c.files.readFile(request, call), options.signal);
    for await (const { data } of replies) yield data;
  }

  /** Makes or replaces a file, and makes its missing parents. If it fails, the file stays as it was. */
  async write(path: string, content: Content, options: WriteOptions = {}): Promise<void> {
    checkOptions(options, ["mode", "append", "signal"]);
    const first = { ...this.#who, path, mode: options.mode, append: options.append };
    await this.#upload(first, content, options.signal, (c, messages, call) => c.upload(messages, call));
  }

  /** Writes files in order, in few round trips, and stops at the first that fails. */
  async writeAll(files: Iterable<{ path: string; data: string | Uint8Array; mode?: number }>): Promise<void> {
    const batchBytes = 1 << 20;
    let batch: { path: string; data: Uint8Array; mode?: number }[] = [];
    let size = 0;
    const flush = async () => {
      if (batch.length > 0) await this.#call((c) => c.writeFiles({ ...this.#who, files: batch }));
      [batch, size] = [[], 0];
    };
    for (const { path, data: content, mode } of files) {
      const data = bytes(content);
      if (size + data.length > batchBytes) await flush();
      if (data.length > batchBytes) {
        await this.write(path, data, { mode });
      } else {
        batch.push({ path, data, mode });
        size += path.length + data.length;
      }
    }
    await flush();
  }

  /** Replaces text in one step, and returns how often. It fails with no_match, or without replaceAll ambiguous. */
  async edit(path: string, oldText: string, newText: string, options: { replaceAll?: boolean } = {}): Promise<number> {
    checkOptions(options, ["replaceAll"]);
    return (await this.#call((c) => c.edit({ ...this.#who, path, oldText, newText, ...options }))).count;
  }

  async stat(path: string): Promise<FileInfo> {
    return infoOf(required((await this.#call((c) => c.stat({ ...this.#who, path }))).info));
  }

  /** Is stat, but describes a symbolic link itself. */
  async lstat(path: string): Promise<FileInfo> {
    return infoOf(required((await this.#call((c) => c.stat({ ...this.#who, path, noFollow: true }))).info));
  }

  /** Returns a folder's entries by name. Links are not followed. */
  async list(path = "."): Promise<FileInfo[]> {
    return (await this.#call((c) => c.listDir({ ...this.#who, path }))).entries.map(infoOf);
  }

  /** Makes a folder and its missing parents. One that exists is no error. */
  async mkdir(path: string): Promise<void> {
    await this.#call((c) => c.mkdir({ ...this.#who, path }));
  }

  async move(path: string, to: string): Promise<void> {
    await this.#call((c) => c.move({ ...this.#who, path, to }));
  }

  /** Removes a file or an empty folder. */
  async remove(path: string): Promise<void> {
    await this.#call((c) => c.remove({ ...this.#who, path }));
  }

  /** Removes a whole tree. One that is missing is no error. */
  async removeAll(path: string): Promise<void> {
    await this.#call((c) => c.remove({ ...this.#who, path, recursive: true }));
  }

  async chmod(path: string, mode: number): Promise<void> {
    await this.#call((c) => c.chmod({ ...this.#who, path, mode }));
  }

  /** Gives a file to a user, by name or number and with an optional ":GROUP". Only root may. */
  async chown(path: string, owner: string): Promise<void> {
    await this.#call((c) => c.chown({ ...this.#who, path, owner }));
  }

  /** Returns the extended attributes named "user.PREFIX...", by the rest of the name. A missing file has none. */
  async attrs(path: string, options: { prefix?: string } = {}): Promise<Record<string, Uint8Array>> {
    checkOptions(options, ["prefix"]);
    return (await this.#call((c) => c.getAttrs({ ...this.#who, path, ...options }))).attrs;
  }

  /** Replaces those that attrs would return. A later write may drop them. */
  async setAttrs(
    path: string,
    values: Record<string, string | Uint8Array>,
    options: { prefix?: string } = {},
  ): Promise<void> {
    checkOptions(options, ["prefix"]);
    const attrs = Object.fromEntries(Object.entries(values).map(([name, value]) => [name, bytes(value)]));
    await this.#call((c) => c.setAttrs({ ...this.#who, path, attrs, ...options }));
  }

  /** Finds the files and folders that match a pattern with *, ?, **, [a-z] and {a,b}. */
  async glob(pattern: string, options: GlobOptions = {}): Promise<{ files: FileInfo[]; truncated: boolean }> {
    checkOptions(options, ["dir", "limit"]);
    const request = { ...this.#who, pattern, path: options.dir, limit: options.limit };
    const { files, truncated } = await this.#call((c) => c.glob(request));
    return { files: files.map(infoOf), truncated };
  }

  /** Finds the lines that match a regular expression in Go's syntax. It skips .git and binary files. */
  async search(pattern: string, options: SearchOptions = {}): Promise<{ matches: Match[]; truncated: boolean }> {
    checkOptions(options, ["path", "include", "literal", "ignoreCase", "limit"]);
    const { matches, truncated } = await this.#call((c) => c.search({ ...this.#who, pattern, ...options }));
    return { matches: matches.map(plain), truncated };
  }

  /** Watches a folder, and returns once the watch is in place. The caller closes it. */
  async watch(path: string, options: { recursive?: boolean } = {}): Promise<Watcher> {
    checkOptions(options, ["recursive"]);
    const closed = new AbortController();
    const request = { ...this.#who, path, ...options };
    const replies = this.#target.connection.stream((c, call) => c.files.watch(request, call), closed.signal);
    await replies.next();
    const close = () => closed.abort();
    return {
      close,
      [Symbol.dispose]: close,
      async *[Symbol.asyncIterator]() {
        try {
          for await (const reply of replies) if (reply.op) yield plain(reply);
        } catch (error) {
          if (!closed.signal.aborted) throw error;
        }
      },
    };
  }

  /** Streams a file or a tree as a tar archive. Its entries are the sandbox's work: unpack them with care. */
  async *readArchive(path: string, { signal }: Abortable = {}): AsyncGenerator<Uint8Array, void> {
    const request = { ...this.#who, path };
    const replies = this.#target.connection.stream((c, call) => c.files.readArchive(request, call), signal);
    for await (const { data } of replies) yield data;
  }

  /** Unpacks a tar archive into a folder. */
  async writeArchive(path: string, archive: Content, { signal }: Abortable = {}): Promise<void> {
    await this.#upload({ ...this.#who, path }, archive, signal, (c, messages, call) => c.writeArchive(messages, call));
  }

  #call<T>(send: (client: Connection["files"]) => Promise<T>): Promise<T> {
    return this.#target.connection.call((c) => send(c.files));
  }

  // A source that fails must break the call, or the server would take a part for the whole.
  async #upload<First>(
    first: First,
    content: Content,
    signal: AbortSignal | undefined,
    send: (
      c: Connection["files"],
      all: AsyncIterable<First | { data: Uint8Array }>,
      call: Abortable,
    ) => Promise<unknown>,
  ): Promise<void> {
    const failed = new AbortController();
    const call = { signal: signal ? AbortSignal.any([signal, failed.signal]) : failed.signal };
    async function* messages() {
      yield first;
      try {
        for await (const part of typeof content === "string" || content instanceof Uint8Array ? [content] : content) {
          for (const data of pieces(bytes(part))) yield { data };
        }
      } catch (error) {
        failed.abort(error);
        throw error;
      }
    }
    await this.#target.connection.call((c) => send(c.files, messages(), call), call.signal);
  }
}

const types: Partial<Record<pb.FileType, FileInfo["type"]>> = {
  [pb.FileType.FILE]: "file",
  [pb.FileType.DIRECTORY]: "directory",
  [pb.FileType.SYMLINK]: "symlink",
};

function infoOf(info: pb.FileInfo): FileInfo {
  return {
    ...plain(info),
    name: posix.basename(info.path),
    type: types[info.type] ?? "other",
    size: Number(info.size),
    modifiedAt: date(info.modifiedAt),
    link: info.link || undefined,
  };
}
