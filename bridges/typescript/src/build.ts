import { resolve } from "node:path";

import { Connection, type Server } from "./connection.js";
import { type Limits, type Network, type Snapshot, checkLimits, checkNetwork, snapshotOf } from "./spec.js";
import { type Abortable, checkOptions, required } from "./values.js";

/** A folder on this machine, or files by their paths. */
export type BuildContext = string | Record<string, string | Uint8Array>;

export interface BuildOptions extends Abortable {
  /** The snapshot's name, which it takes from any other. */
  tag?: string;
  /** The text of a Dockerfile, in place of the context's. */
  dockerfile?: string;
  /** The stage to build. The default is the last. */
  target?: string;
  /** The values of ARG instructions. */
  args?: Record<string, string>;
  noCache?: boolean;
  /** Where steps may connect, beside the package registries. */
  network?: Network;
  limits?: Limits;
  /** Is given the progress and the steps' output, a line at a time and safe to print. */
  onLog?: (line: string) => void;
}

/** Builds a Dockerfile on a server. */
export async function build(server: Server, context: BuildContext, options: BuildOptions = {}): Promise<Snapshot> {
  checkOptions(options, ["tag", "dockerfile", "target", "args", "noCache", "network", "limits", "onLog", "signal"]);
  const { network, limits = {}, onLog, signal, ...rest } = options;
  const request = {
    ...rest,
    ...(typeof context === "string" ? { dir: resolve(context) } : { files: encodeFiles(context) }),
    network: network && checkNetwork(network),
    limits: checkLimits(limits),
  };
  const follow = async (through: Connection) => {
    let built;
    for await (const { line, snapshot } of through.stream((c, call) => c.snapshots.build(request, call), signal)) {
      if (line !== "") onLog?.(line);
      built = snapshot ?? built;
    }
    return snapshotOf(required(built));
  };
  const connection = await Connection.open(server);
  return typeof context === "string" ? connection.withLocalFiles(follow) : follow(connection);
}

function encodeFiles(files: Record<string, string | Uint8Array>): Record<string, Uint8Array> {
  const encode = (data: string | Uint8Array) => (typeof data === "string" ? new TextEncoder().encode(data) : data);
  return Object.fromEntries(Object.entries(files).map(([name, data]) => [name, encode(data)]));
}
