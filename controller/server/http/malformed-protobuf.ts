import { Code, ConnectError } from "@connectrpc/connect";
import { createAsyncIterable, type UniversalHandler } from "@connectrpc/connect/protocol";
import { codeToHttpStatus, errorFromJsonBytes, errorToJsonBytes } from "@connectrpc/connect/protocol-connect";

/* Connect calls protobuf that it cannot read an internal error, though the fault is the caller's. */

const PREFIX = "parse binary: ";

/** Any other error is returned as it is. */
export function asCallersFault(error: ConnectError): ConnectError {
  if (error.code !== Code.Internal || !error.rawMessage.startsWith(PREFIX)) return error;
  const cause = error.rawMessage.slice(PREFIX.length);
  return new ConnectError(`the request is not this method's protobuf message (${cause})`, Code.InvalidArgument);
}

/** Connect's adapter parses a unary request before any interceptor runs, so its answer is corrected afterwards. */
export function withCallersFaults(handler: UniversalHandler): UniversalHandler {
  const handle: (...args: Parameters<UniversalHandler>) => ReturnType<UniversalHandler> = async (request) => {
    const response = await handler(request);
    const { status, header, body } = response;
    if (status !== codeToHttpStatus(Code.Internal) || !body || header?.has("content-encoding")) return response;
    const chunks: Uint8Array[] = [];
    for await (const chunk of body) chunks.push(chunk);
    const unknown = new ConnectError("internal error", Code.Internal);
    const error = asCallersFault(errorFromJsonBytes(Buffer.concat(chunks), undefined, unknown));
    const bytes = errorToJsonBytes(error, undefined);
    header?.set("content-length", String(bytes.length));
    return { ...response, status: codeToHttpStatus(error.code), body: createAsyncIterable([bytes]) };
  };
  return Object.assign(handle, handler);
}
