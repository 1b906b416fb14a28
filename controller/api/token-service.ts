import type { ServiceImpl } from "@connectrpc/connect";
import { z } from "zod";
import { FleetError, invalid } from "../../p4/fleet-error.ts";
import { suggest } from "../../p4/suggest.ts";
import type { TokenService } from "../../proto/gen/p4fleet/v1/token_pb.ts";
import { parseShape } from "../resources/parse-shape.ts";
import { compareText, formatTime, name } from "../resources/resource.ts";
import type { Audit } from "../security/audit.ts";
import type { Credentials } from "../security/credentials.ts";

const optionalName = z.union([name, z.literal("").transform(() => undefined)]);
const holder = z.object({
  name,
  role: z.enum(["admin", "viewer", "tenant", "agent"]),
  namespace: optionalName,
  target: optionalName,
});

export function tokenService(
  credentials: Credentials,
  audit: Audit,
  now: () => number,
): ServiceImpl<typeof TokenService> {
  return {
    async issue(request, { requestHeader }) {
      const by = credentials.authenticate(requestHeader.get("authorization"));
      const { name, role, namespace, target } = parseShape(holder, request.holder);
      if ((role === "tenant") !== (namespace !== undefined))
        throw invalid("a tenant's token needs a namespace, and no other takes one");
      if (role !== "agent" && target) throw invalid("only an agent's token takes a target");
      if (credentials.has(name))
        throw new FleetError("already_exists", `there is a token called ${name}; revoke it, or choose another name`);
      const token = await credentials.issue({
        name,
        role: role === "agent" ? "join" : role,
        namespace,
        target,
        issuedAt: formatTime(now()),
      });
      audit(by, [{ verb: "issued", kind: "Token", name, namespace }]);
      return { token };
    },

    async listTokens() {
      await credentials.refresh();
      const callers = credentials.all().sort((a, b) => compareText(a.name, b.name));
      return {
        holders: callers.map((caller) => ({ ...caller, role: caller.role === "join" ? "agent" : caller.role })),
      };
    },

    async revoke({ name }, { requestHeader }) {
      const by = credentials.authenticate(requestHeader.get("authorization"));
      await credentials.refresh();
      if (!credentials.has(name)) {
        throw new FleetError(
          "not_found",
          `there is no token called ${name}; ${suggest(
            name,
            credentials.all().map((each) => each.name),
          )}`,
        );
      }
      if (name === by.name)
        throw new FleetError(
          "failed_precondition",
          `${name} is the token in use; issue another admin's, and revoke it with that`,
        );
      await credentials.revoke(name);
      audit(by, [{ verb: "revoked", kind: "Token", name }]);
      return {};
    },
  };
}
