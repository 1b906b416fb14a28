import { create } from "@bufbuild/protobuf";
import { describe, expect, it } from "vitest";
import { Session } from "../../controller/server/agents/session.ts";
import { AnswerRequestSchema } from "../../proto/gen/p4fleet/v1/agent_pb.ts";

const flush = { case: "flushPort", value: 3 } as const;

describe("a query to an agent", () => {
  it("carries its request, and resolves with the answer that has its id", async () => {
    const session = new Session("s1");
    const asking = session.ask("wall", flush);
    expect(session.outbox.unread("query 1")).toMatchObject({ message: { value: { uid: "wall", request: flush } } });
    session.answer(create(AnswerRequestSchema, { id: 1n, done: true }));
    expect(await asking).toMatchObject({ done: true });
  });

  it("fails after the time that its caller chose, and is then no longer sent", async () => {
    const session = new Session("s1");
    await expect(session.ask("wall", flush, 1)).rejects.toThrow("s1 cannot be read: its agent did not answer");
    expect(session.outbox.unread("query 1")).toBeUndefined();
  });

  it("fails at once when the session closes, or has closed", async () => {
    const session = new Session("s1");
    const asking = session.ask("wall", flush, 600_000);
    session.close();
    await expect(asking).rejects.toThrow("s1 cannot be read: its agent is not connected");
    await expect(session.ask("wall", flush, 600_000)).rejects.toMatchObject({ code: "unavailable" });
  });
});
