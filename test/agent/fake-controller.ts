import { EventEmitter, on } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { Code, ConnectError, type HandlerContext } from "@connectrpc/connect";
import { connectNodeAdapter } from "@connectrpc/connect-node";
import {
  AgentService,
  type AnswerRequest,
  type Assignment,
  AssignmentSchema,
  type ReportRequest,
} from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { BLOBS } from "./assignments.ts";

export const JOIN_TOKEN = "join-token";
const KEEPALIVE_MS = 200;

export type Plan = MessageInitShape<typeof AssignmentSchema>;

/** The controller's half of agent.proto, for one target. It says what a test tells it to. */
export async function startFakeController(keepaliveMs = KEEPALIVE_MS) {
  const events = new EventEmitter();
  const reports: ReportRequest[] = [];
  const fetched: string[] = [];
  let assignment: Assignment = create(AssignmentSchema, { storeId: "store", epoch: 1n, generation: 1n });
  let credential: string | undefined;
  let queries = 0n;

  function demand(context: HandlerContext, token: string | undefined): void {
    if (context.requestHeader.get("authorization") !== `Bearer ${token}`) {
      throw new ConnectError("unknown token", Code.Unauthenticated);
    }
  }

  const server = createServer(
    connectNodeAdapter({
      routes: (router) =>
        router.service(AgentService, {
          join(request, context) {
            demand(context, JOIN_TOKEN);
            if (credential && credential !== request.credential)
              throw new ConnectError(`another agent has joined as ${request.name}`, Code.AlreadyExists);
            credential = request.credential;
            return {};
          },
          async *follow(_request, context) {
            demand(context, credential);
            const messages = on(events, "message", { signal: context.signal });
            yield { message: { case: "assignment" as const, value: assignment } };
            for await (const [message] of messages) yield { message };
          },
          report(request, context) {
            demand(context, credential);
            reports.push(request);
            events.emit("report");
            return {};
          },
          answer(request) {
            events.emit(`answer ${request.id}`, request);
            return {};
          },
          getBlob({ digest }) {
            const content = BLOBS.get(digest);
            if (!content) throw new ConnectError("no such blob", Code.NotFound);
            fetched.push(digest);
            return { content };
          },
        }),
    }),
  );
  const listen = (port: number) => new Promise<void>((resolve) => server.listen(port, "127.0.0.1", resolve));
  await listen(0);
  const { port } = server.address() as AddressInfo;
  const keepalive = setInterval(() => events.emit("message", { case: undefined }), keepaliveMs).unref();

  /** Resolves with the latest report once it satisfies `holds`. */
  function until(condition: (report: ReportRequest) => unknown): Promise<ReportRequest> {
    return new Promise((resolve, reject) => {
      const giveUp = setTimeout(() => {
        const latest = JSON.stringify(reports.at(-1), (_, value) => (typeof value === "bigint" ? `${value}` : value));
        reject(new Error(`no report satisfied ${condition}; the last was ${latest}`));
      }, 40_000).unref();
      const check = () => {
        const report = reports.at(-1);
        if (!report || !condition(report)) return;
        events.off("report", check);
        clearTimeout(giveUp);
        resolve(report);
      };
      events.on("report", check);
      check();
    });
  }

  /** Sends the next Assignment, and returns its generation. */
  function offer(plan: Plan): bigint {
    const { storeId, epoch, generation } = assignment;
    assignment = create(AssignmentSchema, { storeId, epoch, generation: generation + 1n, ...plan } as Plan);
    events.emit("message", { case: "assignment", value: assignment });
    return assignment.generation;
  }

  function pause(): Promise<void> {
    const closed = new Promise<void>((resolve) => server.close(() => resolve()));
    server.closeAllConnections();
    return closed;
  }

  return {
    address: `http://127.0.0.1:${port}`,
    reports,
    fetched,
    until,
    offer,
    /** Resolves when the agent says that its switch holds the Assignment. */
    assign(plan: Plan): Promise<ReportRequest> {
      const generation = offer(plan);
      return until((report) => report.generation === generation);
    },
    notices: () => reports.flatMap((report) => report.notices),
    ask(uid = "", request = { case: undefined }): Promise<AnswerRequest> {
      const id = ++queries;
      const answered = new Promise<AnswerRequest>((resolve) => events.once(`answer ${id}`, resolve));
      events.emit("message", { case: "query", value: { id, uid, request } });
      return answered;
    },
    /** A stopped agent's last report may still be on its way, so its connections go too. */
    forgetReports() {
      server.closeAllConnections();
      reports.length = 0;
    },
    forgetAgent() {
      credential = undefined;
    },
    pause,
    resume: () => listen(port),
    stop() {
      clearInterval(keepalive);
      return pause();
    },
  };
}
