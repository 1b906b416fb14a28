// In a network namespace of its own, sends frames through the switch command and prints what came out.
import { execFileSync } from "node:child_process";
import { openInterfaces } from "../../../bmv2/switch/linux/interfaces.ts";
import { runSwitch } from "../../../cli/commands/switch.ts";
import { builtinProgram } from "../../../p4/builtins.ts";
import { toHex } from "../../../p4/bytes.ts";
import { bytes, connect, createInbox } from "./rig.ts";

const MACS = "020000000002020000000001";
const sent = ["88b5", "8100a00788b5", "88a800058100000688b5"].flatMap((types) =>
  [46, 1496].map((length) => MACS + types + "5a".repeat(length)),
);

const ip = (command: string) => execFileSync("ip", command.split(" "));
ip("link set lo up");
for (const port of [1, 2]) {
  ip(`link add port${port} mtu 1504 type veth peer name host${port} mtu 1504`);
  for (const end of ["port", "host"]) ip(`link set ${end}${port} up`);
}

// By the time the server has bound its port, the interfaces are open.
const running = runSwitch(["--no-p4", "-i", "1@port1", "-i", "2@port2", "-L", "warn"]);
const client = connect("127.0.0.1:9559");
await client.ready();
await client.openStream().next();
await client.push(builtinProgram("builtin:wire"));

const hosts = await openInterfaces(new Map([1, 2].map((port) => [port, `host${port}`])), console.error);
const [inbox, done] = [createInbox<string>(), new AbortController()];
// The kernel's own neighbour discovery crosses the switch too.
const listening = hosts.run((port, frame) => {
  if (port === 2 && toHex(frame).startsWith(MACS)) inbox.put(toHex(frame));
}, done.signal);
for (const frame of sent) hosts.transmit(1, bytes(frame));
console.log(JSON.stringify({ sent, received: await inbox.take(sent.length) }));

done.abort();
client.close();
process.emit("SIGTERM");
await Promise.all([running, listening]);
