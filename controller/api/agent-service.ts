import { Code, ConnectError, type ServiceImpl } from "@connectrpc/connect";
import { FleetError, invalid } from "../../p4/fleet-error.ts";
import type { AgentService } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { Dispatch } from "../agents/dispatch.ts";
import type { RollCall } from "../agents/roll-call.ts";
import { parseShape } from "../resources/parse-shape.ts";
import { name as validName } from "../resources/resource.ts";
import type { Credentials } from "./credentials.ts";

export function agentService(
  credentials: Credentials,
  rollCall: RollCall,
  dispatch: Dispatch,
): ServiceImpl<typeof AgentService> {
  const targetOf = (headers: Headers): string => credentials.authorize(headers.get("authorization"), "agent").name;
  return {
    async join({ name, credential }) {
      parseShape(validName, name);
      const known = credentials.callerOf(credential);
      if (known?.role === "agent" && known.name === name) return {};
      if (known || !/^[!-~]{16,256}$/.test(credential)) {
        throw invalid("this credential is another's, or too short; give each agent a data folder of its own");
      }
      // The name of an agent that is not connected may be taken, so that one which has lost its data can come back.
      if (dispatch.sessionOf(name)) {
        throw new FleetError(
          "already_exists",
          `another agent is connected as ${name}; stop it, or give this one another --name`,
        );
      }
      await credentials.issue({ role: "agent", name }, credential);
      return {};
    },

    async *follow(_request, { requestHeader, signal }) {
      const session = rollCall.connect(targetOf(requestHeader));
      try {
        for await (const messages of session.outbox.read(signal)) yield* messages;
      } finally {
        rollCall.disconnect(session);
      }
      const isReplaced = dispatch.sessionOf(session.target) !== undefined;
      throw isReplaced
        ? new ConnectError(`another agent has connected as ${session.target}`, Code.Aborted)
        : new ConnectError("the controller has ended this session", Code.Unavailable);
    },

    async report(report, { requestHeader }) {
      await rollCall.report(targetOf(requestHeader), report);
      return {};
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
  };
}
