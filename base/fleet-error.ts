/** Why something was not done. The names are gRPC's, so a code crosses the API unchanged. */
export type ErrorCode =
  | "invalid_argument"
  | "not_found"
  | "already_exists"
  | "failed_precondition"
  | "permission_denied"
  | "unauthenticated"
  | "resource_exhausted"
  | "deadline_exceeded"
  | "unimplemented"
  | "unavailable";

/** The keys that lead from a document's root to one of its values. */
export type FieldPath = readonly (string | number)[];

/**
 * A failure that a user can act on: the message says what is wrong and what to do, and is shown
 * without a stack trace. Any other exception is a bug.
 */
export class FleetError extends Error {
  override readonly name = "FleetError";

  constructor(
    readonly code: ErrorCode,
    message: string,
    /** The offending value, which the CLI turns into a file and line. */
    readonly path: FieldPath = [],
  ) {
    super(message);
  }
}

/** Refuses bad input. */
export function invalid(message: string, path: FieldPath = []): FleetError {
  return new FleetError("invalid_argument", message, path);
}

/** Refuses a request that the state of the machine or the fleet does not allow. */
export const failedPrecondition = (message: string): FleetError => new FleetError("failed_precondition", message);

/** Runs `work` on the part of a document at `path`, so that its errors point there. */
export function within<T>(path: FieldPath, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw error instanceof FleetError ? new FleetError(error.code, error.message, [...path, ...error.path]) : error;
  }
}

/** Puts `where`, such as FILE:LINE, before a FleetError's message. Any other error is returned as it is. */
export function prefixed(where: string, error: unknown): unknown {
  return error instanceof FleetError ? new FleetError(error.code, `${where}: ${error.message}`) : error;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** What was asked for is stored, but has not come about in the time allowed. */
export class Unfinished extends Error {}
