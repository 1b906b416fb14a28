// The controller of learning-switch.p4. It is a plain P4Runtime client, and knows nothing of the fleet.
// Usage: node controller.mjs [HOST:PORT] [SECONDS], where an address is forgotten after so many seconds of silence.
import { PassThrough } from "node:stream";
import { createClient } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";
import {
  P4Runtime,
  SetForwardingPipelineConfigRequest_Action as PushAction,
  Update_Type as Update,
} from "../../dist/proto/gen/p4/v1/p4runtime_pb.js";

const [server = "127.0.0.1:9559", seconds = "300"] = process.argv.slice(2);
const client = createClient(P4Runtime, createGrpcTransport({ baseUrl: `http://${server}` }));
const primary = { deviceId: 0n, electionId: { low: 1n } };
const outgoing = new PassThrough({ objectMode: true });
const send = (kind, value) => outgoing.write({ update: { case: kind, value } });
const write = (type, kind, ...values) =>
  client.write({ ...primary, updates: values.map((value) => ({ type, entity: { entity: { case: kind, value } } })) });
const hex = (bytes) => Buffer.from(bytes).toString("hex");

const learnt = new Set();
let p4info;
const idOf = (objects, alias) => objects.find(({ preamble }) => preamble.alias === alias).preamble.id;

/** Starts from empty tables, by pushing the program that the switch runs, and asks for digests. */
async function start() {
  const { config } = await client.getForwardingPipelineConfig({ deviceId: primary.deviceId });
  await client.setForwardingPipelineConfig({ ...primary, action: PushAction.VERIFY_AND_COMMIT, config });
  p4info = config.p4info;
  const batching = { maxListSize: 64, maxTimeoutNs: 1_000_000n, ackTimeoutNs: 1_000_000_000n };
  await write(Update.INSERT, "digestEntry", { digestId: idOf(p4info.digests, "sighting_t"), config: batching });
  console.log("ready");
}

/** An address has an entry in each table. A deletion needs no port. */
function entriesOf(address, port) {
  const entry = (table, action) => ({
    tableId: idOf(p4info.tables, table),
    match: [{ fieldId: 1, fieldMatchType: { case: "exact", value: { value: address } } }],
    action: port && {
      type: {
        case: "action",
        value: { actionId: idOf(p4info.actions, action), params: [{ paramId: 1, value: port }] },
      },
    },
  });
  const idleTimeoutNs = BigInt(seconds) * 1_000_000_000n;
  return [{ ...entry("sources", "expect"), idleTimeoutNs }, entry("destinations", "forward")];
}

async function learn(address, port) {
  await write(learnt.has(hex(address)) ? Update.MODIFY : Update.INSERT, "tableEntry", ...entriesOf(address, port));
  learnt.add(hex(address));
  console.log(`${hex(address).padStart(12, "0")} is on port ${Number.parseInt(hex(port), 16)}`);
}

async function forget(address) {
  if (!learnt.delete(hex(address))) return;
  await write(Update.DELETE, "tableEntry", ...entriesOf(address));
  console.log(`${hex(address).padStart(12, "0")} is forgotten`);
}

async function control() {
  send("arbitration", primary);
  for await (const { update } of client.streamChannel(outgoing)) {
    if (update.case === "arbitration") {
      if (update.value.status?.code) throw new Error("another controller is the primary");
      if (!p4info) await start();
    } else if (update.case === "digest") {
      for (const sighting of update.value.data) {
        const [address, port] = sighting.data.value.members.map(({ data }) => data.value);
        // Once the tables are full, frames to new addresses are flooded.
        await learn(address, port).catch((error) => console.error(`${hex(address)} is not learnt: ${error.message}`));
      }
      send("digestAck", { digestId: update.value.digestId, listId: update.value.listId });
    } else if (update.case === "idleTimeoutNotification") {
      for (const { match } of update.value.tableEntry) await forget(match[0].fieldMatchType.value.value);
    }
  }
}

await control().catch((error) => console.error(error.message));
process.exit(1);
