// What a sandbox is asked to be, and what it is.

import type { MessageInitShape } from "@bufbuild/protobuf";
import { invalidOption } from "./errors.js";
import type * as pb from "./gen/tiffin/v1/sandbox_pb.js";
import type * as storage from "./gen/tiffin/v1/storage_pb.js";
import { checkOptions, date, duration, lifetime, milliseconds, plain, whole } from "./values.js";

/** What a workload may use. One that is asked for and cannot be enforced is an error. */
export interface Limits {
  memoryBytes?: number;
  cpus?: number;
  pids?: number;
  diskBytes?: number;
}

/** Shows a path of the server's host, or a volume, in a sandbox: read-only unless said. */
export type Mount = ({ hostPath: string } | { volume: string }) & { target: string; writable?: boolean };

/** Where a sandbox may connect. An empty one is nowhere. */
export interface Network {
  /** Allows every public address. */
  public?: boolean;
  /** Names, wildcards, addresses, CIDRs and presets, each with an optional port. */
  allow?: string[];
  deny?: string[];
}

/** An empty spec is useful and safe. The server's configuration bounds every field. */
export interface Spec {
  /** Works wherever an id does. Lower-case letters and digits, with ".", "_" or "-" between. */
  name?: string;
  /** An image's reference, or a snapshot's id or name. */
  image?: string;
  /** A script that prepares the image once. */
  setup?: string;
  /** Files, folders or globs on this machine that `setup` sees. It runs again when they change. */
  setupFiles?: string[];
  workdir?: string;
  user?: string;
  env?: Record<string, string>;
  labels?: Record<string, string>;
  mounts?: Mount[];
  limits?: Limits;
  /** A fixed time to live, or Infinity. With none, the sandbox runs while it is used or held, and then stops. */
  ttlMs?: number;
  /** What happens when ttlMs runs out. The default is "end", which deletes the files. */
  onExpiry?: "end" | "stop" | "pause";
  /** Stops the sandbox once it has not been in use for this long, even if a handle holds it. */
  idleTimeoutMs?: number;
  /** How long it may stay stopped before it ends, or Infinity. The default is 7 days, or Infinity with a name. */
  keepMs?: number;
  network?: Network;
  /** Secrets of the server's, which its gateway adds to requests for hosts. The sandbox sees placeholders. */
  secrets?: { name: string; hosts: string[] }[];
  /** A program and its arguments, to run in the background from the start. */
  entrypoint?: string[];
  /** Adds the toolchains of the server's user to the image "host". */
  toolchains?: boolean;
  /** A checkout on this machine, to copy into the working directory. */
  repo?: string;
  /** Gives that copy all the repo's history, or so many of its last commits. By default it has one of its own. */
  history?: boolean | number;
}

/** When and why a sandbox stopped. */
export interface Stop {
  at: Date;
  reason: string;
  outOfMemory: boolean;
}

/** When and why a sandbox ended. */
export interface End {
  id: string;
  labels: Record<string, string>;
  at: Date;
  reason: string;
  /** Says that somebody asked for it. */
  killed: boolean;
}

export interface Info {
  id: string;
  name: string;
  backend: string;
  image: string;
  paused: boolean;
  /** A stopped sandbox has its files and no processes. Any call that needs its machine wakes it. */
  stopped: boolean;
  /** Undefined for a sandbox that has never stopped. */
  lastStop?: Stop;
  /** When a stopped sandbox ends unless it is woken. Undefined for never. */
  keepUntil?: Date;
  /** Says that the files would outlast a crash or a restart of the host. If not, only a stop keeps them. */
  survivesCrash: boolean;
  workdir: string;
  user: string;
  labels: Record<string, string>;
  mounts: Mount[];
  /** "shared-kernel" or "vm". */
  isolation: string;
  /** Zero is none. */
  limits: Required<Limits>;
  /** Those of the limits that the workload really cannot exceed. */
  enforced: Required<Limits>;
  network: Required<Network>;
  /** "transparent" or "proxy". Empty for a sandbox that has never had a network. */
  networkMode: string;
  secrets: { name: string; hosts: string[] }[];
  createdAt: Date;
  /** Undefined for a sandbox that never expires. */
  expiresAt?: Date;
  /** "end", "stop" or "pause". */
  onExpiry: string;
  /** Says that no TTL was given, so that it runs while it is used or held. */
  autoRenew: boolean;
  idleTimeoutMs: number;
}

/** A sandbox's saved files. Its id or name is an image. */
export interface Snapshot {
  id: string;
  name: string;
  sandboxId: string;
  image: string;
  sizeBytes: number;
  createdAt: Date;
  backend: string;
  /** The defaults of a sandbox that starts from it. */
  workdir: string;
  user: string;
}

/** @internal */
export const specOptions = [
  ...(["image", "setup", "workdir", "user", "env", "labels", "mounts", "limits", "ttlMs"] as const),
  ...(["idleTimeoutMs", "network", "secrets", "entrypoint", "toolchains", "repo"] as const),
  ...(["name", "keepMs", "onExpiry", "setupFiles", "history"] as const),
];

/** Checks a spec, and returns the request that creates its sandbox. */
export function requestOf(spec: Spec): MessageInitShape<typeof pb.CreateRequestSchema> {
  checkOptions(spec, specOptions);
  const { limits = {}, mounts = [], network, ttlMs, idleTimeoutMs, keepMs, history, ...rest } = spec;
  if (!Array.isArray(spec.setupFiles ?? [])) throw invalidOption("setupFiles", "it is not an array");
  return {
    ...rest,
    ...lifetime(ttlMs),
    history: history === true ? -1 : whole("history", history || undefined),
    ...(keepMs === Infinity ? { keepForever: true } : { keep: duration("keepMs", keepMs) }),
    idleTimeout: duration("idleTimeoutMs", idleTimeoutMs),
    network: network && checkNetwork(network),
    mounts: mounts.map(mountOf),
    limits: checkLimits(limits),
  };
}

/** Checks limits, and returns them as a request has them. */
export function checkLimits(limits: Limits): MessageInitShape<typeof pb.LimitsSchema> {
  checkOptions(limits, ["memoryBytes", "cpus", "pids", "diskBytes"]);
  return {
    memoryBytes: BigInt(whole("limits.memoryBytes", limits.memoryBytes)),
    diskBytes: BigInt(whole("limits.diskBytes", limits.diskBytes)),
    pids: whole("limits.pids", limits.pids),
    cpus: limits.cpus,
  };
}

export function checkNetwork(network: Network): Network {
  checkOptions(network, ["public", "allow", "deny"]);
  if (typeof (network.public ?? false) !== "boolean") throw invalidOption("network.public", "it is not a boolean");
  if (!Array.isArray(network.allow ?? [])) throw invalidOption("network.allow", "it is not an array");
  if (!Array.isArray(network.deny ?? [])) throw invalidOption("network.deny", "it is not an array");
  return network;
}

function mountOf(mount: Mount): MessageInitShape<typeof pb.MountSchema> {
  const { target, writable } = mount;
  if ("volume" in mount) {
    checkOptions(mount, ["volume", "target", "writable"]);
    return { source: { case: "volume", value: mount.volume }, target, writable };
  }
  checkOptions(mount, ["hostPath", "target", "writable"]);
  return { source: { case: "hostPath", value: mount.hostPath }, target, writable };
}

export function infoOf(sandbox: pb.Sandbox): Info {
  const { idleTimeout, network, ...rest } = plain(sandbox);
  return {
    ...rest,
    mounts: sandbox.mounts.map(({ source, target, writable }) => ({
      ...(source.case === "volume" ? { volume: source.value } : { hostPath: source.value ?? "" }),
      target,
      writable,
    })),
    limits: limitsOf(sandbox.limits),
    enforced: limitsOf(sandbox.enforced),
    network: network ? plain(network) : { public: false, allow: [], deny: [] },
    secrets: sandbox.secrets.map(plain),
    createdAt: date(sandbox.createdAt),
    expiresAt: sandbox.expiresAt && date(sandbox.expiresAt),
    idleTimeoutMs: milliseconds(idleTimeout),
    lastStop: sandbox.lastStop && { ...plain(sandbox.lastStop), at: date(sandbox.lastStop.at) },
    keepUntil: sandbox.keepUntil && date(sandbox.keepUntil),
  };
}

function limitsOf(limits: Partial<pb.Limits> = {}): Required<Limits> {
  const { memoryBytes = 0, diskBytes = 0, cpus = 0, pids = 0 } = limits;
  return { memoryBytes: Number(memoryBytes), diskBytes: Number(diskBytes), cpus, pids };
}

export function snapshotOf(snapshot: storage.Snapshot): Snapshot {
  return { ...plain(snapshot), sizeBytes: Number(snapshot.sizeBytes), createdAt: date(snapshot.createdAt) };
}
