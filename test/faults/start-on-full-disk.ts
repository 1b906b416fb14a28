// In a sandbox, starts a controller and opens an agent's folder on a disk that is full, and reports what they say.
import { join } from "node:path";
import { pino } from "pino";
import { openDataFolder } from "../../agent/data-folder.ts";
import { messageOf } from "../../base/fleet-error.ts";
import { connectTo, list } from "../../client/rpc.ts";
import { startController } from "../../controller/controller.ts";
import { config } from "../support/manifests.ts";
import { Disk } from "./disk.ts";
import { Journal } from "./journal.ts";
import { enterSandbox, report } from "./sandbox.ts";
import { layCables } from "./wiring.ts";

const disk = new Disk(enterSandbox().folder, 2);
layCables();
const [listen, log] = [{ host: "127.0.0.1", port: 7400 }, pino({ level: "silent" })];
const start = () => startController({ listen, log, dataDir: join(disk.path, "controller") });
const openFolder = () => openDataFolder(join(disk.path, "agent"), "s1");

const first = await start();
const client = connectTo(first.admin);
const entries = Array.from({ length: 1000 }, (_, dstPort) => ({ priority: 1, match: { dstPort }, action: "deny" }));
const apply = (name: string) =>
  client.apply({ resources: [JSON.stringify(config(name, { tables: { acl: { entries } } }))] });
await Promise.all([apply("before"), openFolder()]);

disk.fill();
const controller = await apply("while-full").catch(messageOf);
await first.stop();
await start();
const agent = await (await openFolder()).save({}).catch(messageOf);

disk.makeRoom();
await new Journal().eventually("a write is taken", () => apply("after"));
const stored = (await list(client, { kind: "NetworkFunctionConfig" })).map(({ metadata }) => metadata.name);
await report({ controller, agent, stored: stored.toSorted() });
process.exit();
