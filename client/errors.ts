import { Code, ConnectError } from "@connectrpc/connect";
import { type ErrorCode, FleetError } from "../base/fleet-error.ts";
import { FieldPathSchema } from "../proto/gen/p4fleet/v1/fleet_pb.ts";

/* A FleetError crosses the API whole: its code, its message and its path. */

const CODES: Record<ErrorCode, Code> = {
  invalid_argument: Code.InvalidArgument,
  not_found: Code.NotFound,
  already_exists: Code.AlreadyExists,
  failed_precondition: Code.FailedPrecondition,
  permission_denied: Code.PermissionDenied,
  unauthenticated: Code.Unauthenticated,
  resource_exhausted: Code.ResourceExhausted,
  deadline_exceeded: Code.DeadlineExceeded,
  unimplemented: Code.Unimplemented,
  unavailable: Code.Unavailable,
};

/** Marks the errors that the controller sent, as opposed to those of a broken connection. */
const ERROR_HEADER = "p4fleet-refusal";

export function toConnectError({ code, message, path }: FleetError): ConnectError {
  const detail = { desc: FieldPathSchema, value: { keys: path.map(String) } };
  return new ConnectError(message, CODES[code], { [ERROR_HEADER]: "1" }, [detail]);
}

/** The error that the controller sent. Undefined if the call failed in some other way. */
export function fromConnectError(error: ConnectError): FleetError | undefined {
  const code = (Object.keys(CODES) as ErrorCode[]).find((each) => CODES[each] === error.code);
  if (!code || !error.metadata.has(ERROR_HEADER)) return undefined;
  return new FleetError(code, error.rawMessage, error.findDetails(FieldPathSchema)[0]?.keys);
}
