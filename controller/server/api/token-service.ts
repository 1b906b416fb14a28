import type { ServiceImpl } from "@connectrpc/connect";
import { z } from "zod";
import { FleetError, invalid } from "../../../base/fleet-error.ts";
import { suggest } from "../../../base/suggest.ts";
import type { TokenService } from "../../../proto/gen/p4fleet/v1/token_pb.ts";
import { parseShape } from "../../../resources/parse-shape.ts";
import { compareText, formatTime, name } from "../../../resources/resource.ts";
import { type Caller, type Credentials, newToken } from "../security/credentials.ts";

const optionalName = z.union([name, z.literal("").transform(() => undefined)]);
const holder = z.object({
  name,
  role: z.enum(["admin", "viewer", "tenant", "agent"]),
  namespace: optionalName,
  target: optionalName,
});

export function tokenService(credentials: Credentials, now: () => number): ServiceImpl<typeof TokenService> {
  return {
    async issue(request, { requestHeader }) {
      const by = credentials.authenticate(requestHeader.get("authorization"));
      const { name, role, namespace, target } = parseShape(holder, request.holder);
      if ((role === "tenant") !== (namespace !== undefined))
        throw invalid("a tenant's token needs a namespace, and no other takes one");
      if (role !== "agent" && target) throw invalid("only an agent's token takes a target");
      if (credentials.has(name))
        throw new FleetError("already_exists", `there is a token called ${name}; revoke it, or choose another name`);
      const issued: Caller = {
        name,
        role: role === "agent" ? "join" : role,
        namespace,
        target,
        issuedAt: formatTime(now()),
      };
      const entries = [{ verb: "issued", kind: "Token", name, namespace }];
      return { token: await credentials.issue(issued, newToken(), { caller: by, entries }) };
    },

    async listTokens() {
      await credentials.refresh();
      const callers = credentials.all().sort((a, b) => compareText(a.name, b.name));
      return {
        holders: callers.map((caller) => ({ ...caller, role: caller.role === "join" ? "agent" : caller.role })),
      };
    },

    async revoke({ name, keepOut }, { requestHeader }) {
      const by = credentials.authenticate(requestHeader.get("authorization"));
      await credentials.refresh();
      const held = credentials.all().find((each) => each.name === name);
      if (!held) {
        const names = credentials.all().map((each) => each.name);
        throw new FleetError("not_found", `there is no token called ${name}; ${suggest(name, names)}`);
      }
      if (name === by.name)
        throw new FleetError(
          "failed_precondition",
          `${name} is the token in use; issue another admin's, and revoke it with that`,
        );
      // An agent joins again the moment that it is refused, so its join token is revoked first.
      const revoked = [...(keepOut ? joinTokenOf(held, credentials) : []), name];
      for (const each of revoked) {
        await credentials.revoke(each, { caller: by, entries: [{ verb: "revoked", kind: "Token", name: each }] });
      }
      return { revoked, waysIn: held.role === "agent" ? waysIn(held, credentials) : [] };
    },
  };
}

/** The names of the tokens that let a machine join as an agent's target. */
function waysIn(agent: Caller, credentials: Credentials): string[] {
  return credentials
    .all()
    .filter(({ role, target = agent.target }) => role === "join" && target === agent.target)
    .map(({ name }) => name)
    .sort();
}

/** The name of the token that an agent joined with, unless that is revoked already. */
function joinTokenOf(agent: Caller, credentials: Credentials): string[] {
  if (agent.role !== "agent")
    throw invalid(`--keep-out is for agent/TARGET, and ${agent.name} is not one; leave it out`);
  const open = waysIn(agent, credentials);
  if (agent.joinedWith !== undefined || open.length === 0) return open.filter((name) => name === agent.joinedWith);
  throw new FleetError(
    "failed_precondition",
    `there is no record of the token that ${agent.name} joined with; revoke whichever its machine has of ` +
      `${open.join(", ")}, and then ${agent.name} without --keep-out`,
  );
}
