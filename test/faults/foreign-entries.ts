import { create } from "@bufbuild/protobuf";
import { call, openChannel } from "../../agent/p4runtime/channel.ts";
import { openSession } from "../../agent/p4runtime/session.ts";
import { fabricProgram } from "../../p4/builtins.ts";
import { linkedIds } from "../../p4/fabric/merge-p4info.ts";
import { aliasOf, idOf } from "../../p4/p4info/lookup.ts";
import { EntitySchema, P4Runtime, Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";

const STRAY_PORT = 200;
const { p4info } = fabricProgram();
const idFor = (name: string): number =>
  linkedIds(p4info, 0)(idOf([...p4info.tables, ...p4info.actions].filter((each) => aliasOf(each) === name)[0]));
const everyEntryOf = (table: string) => ({ entity: { case: "tableEntry" as const, value: { tableId: idFor(table) } } });

const STRAY = create(EntitySchema, {
  entity: {
    case: "tableEntry",
    value: {
      tableId: idFor("ports"),
      match: [{ fieldId: 1, fieldMatchType: { case: "exact", value: { value: Uint8Array.of(STRAY_PORT) } } }],
      action: { type: { case: "action", value: { actionId: idFor("endpoint") } } },
    },
  },
});

/** Takes a switch from its agent, adds an entry and deletes all of its paths. The switch is held until the result is called. */
export async function writeForeignEntries(address: string): Promise<() => void> {
  const signal = AbortSignal.timeout(20_000);
  const session = await openSession({ address, deviceId: 0n, electionId: 1n << 64n, signal });
  try {
    const paths = await session.read([everyEntryOf("arrivals")]);
    const deletions = paths.map((entity) => ({ type: Update_Type.DELETE, entity }));
    const [refusal] = await session.write([{ type: Update_Type.INSERT, entity: STRAY }, ...deletions]);
    if (refusal) throw new Error(refusal.reason);
    return session.close;
  } catch (error) {
    session.close();
    throw error;
  }
}

/** Reads the switch itself, without disturbing its agent. */
export async function hasForeignEntry(address: string): Promise<boolean> {
  const channel = openChannel(address, undefined);
  const request = { deviceId: 0n, entities: [everyEntryOf("ports")] };
  const limits = { timeoutMs: 10_000, signal: new AbortController().signal };
  const responses = await call(channel, P4Runtime.method.read, request, limits).finally(() => channel.close());
  return responses
    .flatMap(({ entities }) => entities)
    .flatMap(({ entity }) => (entity.case === "tableEntry" ? entity.value.match : []))
    .some(({ fieldMatchType: match }) => match.case === "exact" && match.value.value.at(-1) === STRAY_PORT);
}
