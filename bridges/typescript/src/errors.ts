import { Code, ConnectError } from "@connectrpc/connect";
import { type ErrorDetail, ErrorDetailSchema } from "./gen/tiffin/v1/error_pb.js";
import { optionName } from "./option-names.js";

/** The class of an error. Later servers may add more. */
export type ErrorCode =
  | "not_found"
  | "exists"
  | "permission"
  | "invalid"
  | "unsupported"
  | "unavailable"
  | "lost"
  | "stopped"
  | "paused"
  | "limit"
  | "is_dir"
  | "not_dir"
  | "not_empty"
  | "no_match"
  | "ambiguous"
  | "protocol"
  | "unauthenticated"
  | "timeout"
  | "internal"
  | (string & {});

/** The parts of an error, beside its code and its message. */
type ErrorParts = Partial<Pick<TiffinError, "field" | "reason" | "hint" | "outOfMemory">>;

/** A call that failed. A command that ran and failed is a result, and no error. */
export class TiffinError extends Error {
  override readonly name = "TiffinError";
  readonly code: ErrorCode;
  /** The option at fault, such as "limits.memoryBytes" or "mounts[1].target", if there is one. */
  readonly field: string | undefined;
  /** What is wrong, without the field and the hint. */
  readonly reason: string;
  /** What to do about it, if that is known. */
  readonly hint: string | undefined;
  /** Says that the sandbox has stopped or is lost because it ran out of memory. */
  readonly outOfMemory: boolean;

  constructor(code: ErrorCode, message: string, options: ErrorOptions & ErrorParts = {}) {
    super(message, options);
    this.code = code;
    this.field = options.field || undefined;
    this.reason = options.reason || message;
    this.hint = options.hint || undefined;
    this.outOfMemory = options.outOfMemory ?? false;
  }
}

/** Returns the error for an option that the SDK itself refuses. */
export function invalidOption(field: string, reason: string): TiffinError {
  return new TiffinError("invalid", `${field}: ${reason}`, { field, reason });
}

/** Reports whether error is a TiffinError with one of the codes. */
export function hasCode(error: unknown, ...codes: ErrorCode[]): error is TiffinError {
  return error instanceof TiffinError && codes.includes(error.code);
}

/** The codes for errors that come with no class, such as those of a proxy. */
const unclassified: Partial<Record<Code, ErrorCode>> = {
  [Code.Unauthenticated]: "unauthenticated",
  [Code.PermissionDenied]: "permission",
  [Code.DeadlineExceeded]: "timeout",
  [Code.ResourceExhausted]: "limit",
  [Code.InvalidArgument]: "invalid",
  [Code.Unimplemented]: "unsupported",
};

/** Converts what a call to the server at url threw. */
export function fromConnect(error: unknown, url: string): unknown {
  if (!(error instanceof ConnectError)) return error;
  const details = error.findDetails(ErrorDetailSchema);
  const [main] = details;
  const fallbackCode = unclassified[error.code] ?? "internal";
  if (main) {
    return new TiffinError(main.code || fallbackCode, reword(error.rawMessage, details), {
      field: optionName(main.field),
      reason: reword(main.reason, details.slice(1)),
      hint: main.hint,
      outOfMemory: main.outOfMemory,
    });
  }
  if (isDropped(error)) {
    const message = `no answer from ${url} (${error.rawMessage}): check TIFFIN_URL, and that \`tiffin serve\` runs`;
    return new TiffinError("unavailable", message, { cause: error });
  }
  return new TiffinError(fallbackCode, error.rawMessage, { cause: error });
}

/** Puts the SDK's name for each detail's field in place of the API's. The text has it just before the reason. */
function reword(text: string, details: ErrorDetail[]): string {
  let reworded = text;
  for (const { field, reason } of details) {
    // The replacement is a function so that a "$" in the reason stays as it is.
    if (field) reworded = reworded.replace(`${field}: ${reason}`, () => `${optionName(field)}: ${reason}`);
  }
  return reworded;
}

/** Reports whether a connection broke. Connect has no one code for that: it depends on where the break falls. */
function isDropped(error: ConnectError): boolean {
  const fromSocket = error.cause instanceof Error && "code" in error.cause;
  // An error that the server sent has the response's headers. Connect's own complaints about a
  // response that ended too soon have none.
  const fromServer = [...error.metadata].length > 0;
  const cutShort = !fromServer && [Code.InvalidArgument, Code.Unimplemented].includes(error.code);
  return fromSocket || cutShort || [Code.Unavailable, Code.Aborted, Code.Canceled].includes(error.code);
}
