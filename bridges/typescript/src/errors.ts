import { Code, ConnectError } from "@connectrpc/connect";
import { ErrorDetailSchema } from "./gen/tiffin/v1/error_pb.js";

/** The class of an error. Later servers may add more. */
export type ErrorCode =
  | "not_found"
  | "exists"
  | "permission"
  | "invalid"
  | "unsupported"
  | "unavailable"
  | "lost"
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

/** A call that failed. A command that ran and failed is a result, and no error. */
export class TiffinError extends Error {
  override readonly name = "TiffinError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** Reports whether error is a TiffinError with one of the codes. */
export function hasCode(error: unknown, ...codes: ErrorCode[]): error is TiffinError {
  return error instanceof TiffinError && codes.includes(error.code);
}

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
  const code = error.findDetails(ErrorDetailSchema)[0]?.code ?? error.metadata.get("Tiffin-Error");
  if (code) return new TiffinError(code, error.rawMessage);
  if (isDropped(error)) {
    const message = `no answer from ${url} (${error.rawMessage}): check TIFFIN_URL, and that \`tiffin serve\` runs`;
    return new TiffinError("unavailable", message, { cause: error });
  }
  return new TiffinError(unclassified[error.code] ?? "internal", error.rawMessage, { cause: error });
}

// Connect has no one code for a broken connection: it depends on where the break falls.
function isDropped(error: ConnectError): boolean {
  const fromSocket = error.cause instanceof Error && "code" in error.cause;
  const cutShort = /missing EndStreamResponse|incomplete envelope|premature|missing output/i.test(error.rawMessage);
  return fromSocket || cutShort || [Code.Unavailable, Code.Aborted, Code.Canceled].includes(error.code);
}
