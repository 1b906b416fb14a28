import { type ServiceError, status } from "@grpc/grpc-js";
import { FleetError } from "../../base/fleet-error.ts";

/** grpc-js reports a cut stream, or a reply cut short, as INTERNAL, which a switch may also mean. */
const CUT = /RST_STREAM|parsing error|internal client error/i;
const IN_TRANSIT = [status.UNAVAILABLE, status.CANCELLED, status.DEADLINE_EXCEEDED];

/** The switch heard a call and said no. The session goes on. */
export class Refused extends FleetError {
  constructor(
    address: string,
    what: string,
    readonly status: status,
    readonly reason: string,
  ) {
    super("failed_precondition", `switch ${address} refused ${what}: ${reason}`);
  }
}

/** A status in words. BMv2 often gives a code and no text. */
export function reasonOf(code: number, text: string): string {
  const name = status[code] ?? `code ${code}`;
  return text ? `${text} (${name})` : `${name}, with no reason given`;
}

/** Tells a refusal from a call whose outcome is unknown, which is nobody's mistake and is worth another try. */
export function failureOf(address: string, what: string, { code, details }: ServiceError): FleetError {
  if (IN_TRANSIT.includes(code) || (code === status.INTERNAL && CUT.test(details))) {
    const cause = /Last error: (?:Error: )?(.*?)\.?(?: \(\d{4}-.*| Resolution note.*)?$/s.exec(details)?.[1] ?? details;
    return new FleetError("unavailable", `cannot reach switch ${address} (${cause.trim()})`);
  }
  return new Refused(address, what, code, reasonOf(code, details));
}
