import { type ServiceError, status } from "@grpc/grpc-js";
import { FleetError } from "../../../base/fleet-error.ts";
import type { EtcdAddress } from "./address.ts";
import { needsLogin } from "./login.ts";

/** The status codes that are not retried: another try would get the same answer, or add to the load. */
const REFUSALS = [
  status.INVALID_ARGUMENT,
  status.NOT_FOUND,
  status.PERMISSION_DENIED,
  status.RESOURCE_EXHAUSTED,
  status.OUT_OF_RANGE,
  status.UNAUTHENTICATED,
];

/** etcd 3.4 gives a login of a user who was added with `--no-password` no status code of its own. */
const FAILED_LOGIN = /authentication failed/;

/** A call that is sure to have had no effect. After any other error, it may or may not have had one. */
export class EtcdRefusal extends FleetError {}

export const isRefusal = ({ code, details }: ServiceError): boolean =>
  REFUSALS.includes(code) || FAILED_LOGIN.test(details);

/** What an operator can do about a refusal of the RPC with this name. */
function remedyFor(details: string, rpc: string, { user, prefix }: EtcdAddress): string | undefined {
  if (details.includes("space exceeded")) return "compact and defragment etcd, and disarm its alarm";
  if (FAILED_LOGIN.test(details)) return `check the password of etcd's user ${user?.name}`;
  if (needsLogin(details) && !user) {
    return "it has authentication on, so give --store-user, and --store-password-file or P4FLEET_STORE_PASSWORD";
  }
  if (!details.includes("permission denied")) return undefined;
  return rpc === "Compact"
    ? "only its root role may compact, so start etcd with --auto-compaction-retention=5m and give --no-store-compaction"
    : `give ${user ? `etcd's user ${user.name}` : "the certificate's user"} a role with readwrite on the prefix ${prefix}`;
}

/** `isInDoubt` says that an earlier try of the same call may have had an effect. */
export function refusalOf(details: string, rpc: string, address: EtcdAddress, isInDoubt: boolean): FleetError {
  const remedy = remedyFor(details, rpc, address);
  const message = `etcd refused: ${details}${remedy ? `; ${remedy}` : ""}`;
  // etcd says that it is out of space for the very transaction that fills it, and yet keeps that one.
  const mayHaveHadEffect = isInDoubt || details.includes("space exceeded");
  return mayHaveHadEffect ? new FleetError("unavailable", message) : new EtcdRefusal("unavailable", message);
}
