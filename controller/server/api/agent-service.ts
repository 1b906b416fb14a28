import { Code, ConnectError, type ServiceImpl } from "@connectrpc/connect";
import { FleetError, invalid } from "../../../base/fleet-error.ts";
import type { AgentService } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { parseShape } from "../../../resources/parse-shape.ts";
import { formatTime, name as validName } from "../../../resources/resource.ts";
import type { WatchCache } from "../../store/watch-cache.ts";
import type { Dispatch } from "../agents/dispatch.ts";
import { collectFinalCounters } from "../agents/final-counters.ts";
import type { HeartbeatMonitor } from "../heartbeat-monitor.ts";
import type { CallContext, DirectMethod } from "../http/direct-route.ts";
import { agentName, type Caller, type Credentials } from "../security/credentials.ts";
import { sanitizeReport } from "../security/sanitize-report.ts";
import type { Writer } from "../writer.ts";
import { relayState } from "./relay-state.ts";

export interface AgentServiceParts {
  readonly writer: Pick<Writer, "fleet">;
  readonly credentials: Credentials;
  readonly heartbeats: HeartbeatMonitor;
  readonly dispatch: Dispatch;
  readonly watchCache: WatchCache;
  now(): number;
}

interface AgentMethods extends ServiceImpl<typeof AgentService> {
  follow: DirectMethod<typeof AgentService.method.follow>;
  report: DirectMethod<typeof AgentService.method.report>;
}

export function agentService(parts: AgentServiceParts): AgentMethods {
  const { writer, credentials, heartbeats, dispatch, watchCache, now } = parts;
  const targetOf = (headers: CallContext["requestHeader"]): string =>
    credentials.authenticate(headers.get("authorization")).target ?? "";
  return {
    async join({ name: target, credential }, { requestHeader }) {
      const by = credentials.authenticate(requestHeader.get("authorization"));
      const name = agentName(parseShape(validName, target));
      if (by.target !== undefined && by.target !== target) {
        throw new FleetError(
          "permission_denied",
          `permission denied: token ${by.name} is for target ${by.target}; use that --name`,
        );
      }
      const known = credentials.holderOf(credential);
      if (known?.name === name) return {};
      if (known || !/^[!-~]{16,256}$/.test(credential)) {
        throw invalid("this credential is another's, or too short; give each agent a data folder of its own");
      }
      // The agent that holds a name is sent the programs and entries of that target's NFs, so a name in use is refused.
      if (credentials.has(name) && (dispatch.sessionOf(target) || watchCache.get("P4Target", target, undefined))) {
        throw new FleetError(
          "already_exists",
          `another agent has joined as ${target}; give this one another --name, or if that one is gone for good, ` +
            `run "p4fleet token revoke ${name}"`,
        );
      }
      await heartbeats.rejoin(target);
      const agent: Caller = { name, role: "agent", target, issuedAt: formatTime(now()), joinedWith: by.name };
      await credentials.issue(agent, credential, { caller: by, entries: [{ verb: "issued", kind: "Token", name }] });
      return {};
    },

    async *follow(greeting, { requestHeader, signal }) {
      const session = await heartbeats.connect(targetOf(requestHeader), greeting, signal);
      let isFirst = true;
      try {
        for await (const messages of session.outbox.read(signal)) {
          for (const message of messages) {
            // The agent must know the time before it judges what in its Assignment has expired.
            yield isFirst ? { message: message.message, nowMs: BigInt(Math.round(now())) } : message;
            isFirst = false;
          }
        }
      } finally {
        heartbeats.disconnect(session);
      }
      const isReplaced = dispatch.sessionOf(session.target) !== undefined;
      throw isReplaced
        ? new ConnectError(`another agent has connected as ${session.target}`, Code.Aborted)
        : new ConnectError("the controller has ended this session", Code.Unavailable);
    },

    async report(report, { requestHeader }) {
      const target = targetOf(requestHeader);
      const session = dispatch.sessionOf(target);
      if (session) sanitizeReport(report, session);
      await heartbeats.report(target, report);
      if (session) void collectFinalCounters(dispatch, session);
      return { nowMs: BigInt(Math.round(now())) };
    },

    answer(answer, { requestHeader }) {
      dispatch.sessionOf(targetOf(requestHeader))?.answer(answer);
      return {};
    },

    getBlob({ digest }, { requestHeader }) {
      const content = dispatch.sessionOf(targetOf(requestHeader))?.wanted?.blobs.get(digest);
      if (!content) throw new FleetError("not_found", `the latest Assignment does not name ${digest}`);
      return { content };
    },

    async pullState(request, { requestHeader }) {
      return { state: await relayState(writer.fleet, dispatch, targetOf(requestHeader), request) };
    },
  };
}
