import { expect, test } from "vitest";
import { Credentials } from "../../../controller/server/security/credentials.ts";

test("a token that is read from the store while it replaces another can still be revoked", async () => {
  const records = new Map();
  const credentials = new Credentials(records, {
    reread: async () => records,
    async save(writes) {
      for (const [key, value] of writes) records[value ? "set" : "delete"](key, value);
      await credentials.refresh();
    },
  });
  const agent = { name: "agent/s1", role: "agent", target: "s1", issuedAt: "2030-01-01T00:00:00Z" } as const;
  await credentials.issue(agent);
  const token = await credentials.issue(agent);
  await credentials.revoke(agent.name);
  expect(credentials.holderOf(token)).toBeUndefined();
});
