import http from "node:http";
import https from "node:https";
import { type DescMessage, type MessageShape, create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { Code, ConnectError, type Transport } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { encodeEnvelope } from "@connectrpc/connect/protocol";
import { codeFromHttpStatus, endStreamFlag, endStreamFromJson } from "@connectrpc/connect/protocol-connect";
import { TiffinError } from "./errors.js";
import type { Endpoint } from "./private-server.js";

// Idle sockets do not keep a program running. They are dropped before a server or a
// proxy would drop them, since most calls may not be repeated.
const pooling = { keepAlive: true, timeout: 5000 };
const plainAgent = new http.Agent(pooling);
const tlsAgent = new https.Agent(pooling);

/**
 * Returns Connect's transport, with a short cut for server streams. Every command is one, and
 * the general path, with its three writes and its pipelines, costs more than running a command.
 */
export function transportTo({ url, apiKey }: Endpoint): Transport {
  const socketPath = /^unix:(?:\/\/)?(.+)/.exec(url)?.[1];
  if (!socketPath && !(/^https?:\/\//.test(url) && URL.canParse(url))) {
    throw new TiffinError("invalid", `TIFFIN_URL: "${url}" is not http://HOST:PORT, https://HOST:PORT or unix:PATH`);
  }
  if (!/^[ -~]*$/.test(apiKey)) throw new TiffinError("invalid", "TIFFIN_API_KEY: a key is one line of ASCII");
  const secure = url.startsWith("https:");
  const baseUrl = socketPath ? "http://localhost" : url.replace(/\/$/, "");
  const nodeOptions = { agent: secure ? tlsAgent : plainAgent, socketPath };
  const authorization = `Bearer ${apiKey}`;
  const headers = { authorization, "content-type": "application/connect+proto", "connect-protocol-version": "1" };
  const general = createConnectTransport({
    httpVersion: "1.1",
    baseUrl,
    nodeOptions,
    acceptCompression: [],
    interceptors: [
      (next) => (request) => {
        request.header.set("authorization", authorization);
        return next(request);
      },
    ],
  });

  return {
    unary: general.unary,
    async stream(method, signal, timeoutMs, header, input, values) {
      if (method.methodKind !== "server_streaming" || timeoutMs || header) {
        return general.stream(method, signal, timeoutMs, header, input, values);
      }
      const { value } = await input[Symbol.asyncIterator]().next();
      const body = encodeEnvelope(0, toBinary(method.input, create(method.input, value)));
      const service = method.parent;
      const target = `${baseUrl}/${service.typeName}/${method.name}`;
      const request = (secure ? https : http).request(target, { ...nodeOptions, method: "POST", headers });
      const message = replies(request, body, method.output, signal);
      return { stream: true, service, method, header: new Headers(), trailer: new Headers(), message };
    },
  };
}

const prefixSize = 5; // a byte of flags, and the length

/** Sends a request in one write, and yields the messages of its response. */
async function* replies<Schema extends DescMessage>(
  request: http.ClientRequest,
  body: Uint8Array,
  schema: Schema,
  signal: AbortSignal | undefined,
): AsyncGenerator<MessageShape<Schema>> {
  const abort = () => request.destroy(new ConnectError("the call was aborted", Code.Canceled));
  signal?.addEventListener("abort", abort);
  try {
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      request.on("response", resolve).on("error", reject).end(body);
      if (signal?.aborted) abort();
    });
    const status = response.statusCode ?? 0;
    if (status !== 200) {
      response.destroy();
      throw new ConnectError(`HTTP ${status}`, codeFromHttpStatus(status));
    }
    let pending: Buffer = Buffer.alloc(0);
    let end: { error?: ConnectError } | undefined;
    for await (const chunk of response) {
      pending = pending.length > 0 ? Buffer.concat([pending, chunk]) : chunk;
      while (pending.length >= prefixSize && pending.length >= prefixSize + pending.readUInt32BE(1)) {
        const data = pending.subarray(prefixSize, prefixSize + pending.readUInt32BE(1));
        const last = pending.readUInt8(0) & endStreamFlag;
        pending = pending.subarray(prefixSize + data.length);
        // The parser makes an error, with its stack, even when all went well.
        if (last) end = data.toString() === "{}" ? {} : endStreamFromJson(data);
        else yield fromBinary(schema, data);
      }
    }
    if (!end) throw new ConnectError("the response was cut short", Code.Unavailable);
    if (end.error) throw end.error;
  } catch (error) {
    throw ConnectError.from(error, Code.Unavailable);
  } finally {
    signal?.removeEventListener("abort", abort);
  }
}
