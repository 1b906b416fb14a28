import { expect, test } from "vitest";
import { builtinProgram } from "../../../p4/builtins.ts";
import { encodeEntries } from "../../../p4/entries/encode.ts";
import { liveState } from "../../../p4/entries/live-state.ts";
import { onEverySwitch } from "../../support/live-fleet.ts";
import { startExample } from "./example.ts";
import {
  ACK,
  at,
  collidingWith,
  H1,
  H2,
  isAt,
  ping,
  pong,
  portsIn,
  SYN,
  TCP,
  tcp,
  UDP,
  udp,
  unreachable,
  VIRTUAL,
  whoHas,
} from "./packets.ts";

const [client, web, dns] = [at(H1, 40_000), at(VIRTUAL, 80), at(VIRTUAL, 53)];
const SPARE = { mac: "02:00:00:00:00:03", addr: "10.0.0.3", port: 9000 };

const service = ({ addr, port }, protocol, backend) => ({
  match: { dstAddr: addr, protocol, dstPort: port },
  actions: [{ name: "forward_to", parameters: backend }],
});
const serve = (balancer, ...entries) => balancer.configure({ ...balancer.tables, services: { entries } });

/** Shakes hands with the web service, and returns the backend on h2 that was chosen. */
async function connect(balancer, from) {
  const seen = await balancer.cross("h1", tcp(from, web, SYN));
  const backend = at(H2, portsIn(seen).dst);
  expect(seen).toEqual(tcp(from, backend, SYN));
  await balancer.expectPass("h2", tcp(backend, from, SYN | ACK), tcp(web, from, SYN | ACK));
  await balancer.expectPass("h1", tcp(from, web), tcp(from, backend));
  return backend;
}

onEverySwitch("load-balancer", (kind) => {
  test("spreads connections by weight, and keeps each on its backend when the backends change", async () => {
    const balancer = await startExample(kind, "load-balancer");
    const chosen = new Map();
    for (let port = 40_000; port < 40_024; port++) chosen.set(port, await connect(balancer, at(H1, port)));
    const share = (port) => [...chosen.values()].filter((backend) => backend.port === port).length;
    expect(share(8080) + share(8081)).toBe(chosen.size);
    expect(share(8080)).toBeGreaterThan(0);
    expect(share(8081)).toBeGreaterThan(share(8080));
    expect(await balancer.entries("services")).toMatchObject([{ packets: 2 * chosen.size }]);

    const unanswered = at(H1, 50_000);
    await balancer.cross("h1", tcp(unanswered, web, SYN));
    await serve(balancer, service(web, TCP, SPARE));
    await balancer.expectPass("h1", tcp(unanswered, web, SYN), tcp(unanswered, SPARE, SYN));
    for (const [port, backend] of chosen) {
      await balancer.expectPass("h1", tcp(at(H1, port), web), tcp(at(H1, port), backend));
    }
  });

  test("answers for its address, translates UDP and errors, and leaves other traffic alone", async () => {
    const balancer = await startExample(kind, "load-balancer");
    await balancer.expectDiscovery();
    await balancer.expectAnswer("h1", whoHas(H1, VIRTUAL), isAt(VIRTUAL, H1));
    await balancer.expectAnswer("h1", ping(H1, VIRTUAL, 5), pong(VIRTUAL, H1, 5));
    await balancer.expectPass("h1", tcp(client, at(H2, 8080), SYN));
    await balancer.expectPass("h2", tcp(at(H2, 8080), client, SYN | ACK));
    await balancer.expectDrop("h1", "no_service", tcp(client, at(VIRTUAL, 81), SYN), udp(client, web));

    await serve(balancer, service(dns, UDP, SPARE), service(web, UDP, SPARE));
    for (const more of [{}, { checksum: 0 }, { options: Buffer.from([1, 1, 1, 0]) }]) {
      await balancer.expectPass("h1", udp(client, dns, more), udp(client, SPARE, more));
      await balancer.expectPass("h2", udp(SPARE, client, more), udp(dns, client, more));
    }
    const refusal = (server) => unreachable(server, H1, udp(client, server));
    await balancer.expectPass("h2", refusal(SPARE), refusal(dns));
    const complaint = (server) => unreachable(H1, server, udp(server, client));
    await balancer.expectPass("h1", complaint(dns), complaint(SPARE));
    await balancer.expectDrop("h1", "fragments", udp(client, dns, { fragment: { more: true } }));
    await balancer.expectDrop("h1", "conflicts", udp(client, web));

    const twin = collidingWith(client, 1);
    await balancer.expectPass("h2", udp(SPARE, twin));
    await balancer.expectPass("h1", udp(twin, web), udp(twin, SPARE));
    await balancer.expectPass("h2", udp(SPARE, twin), udp(web, twin));
    await balancer.expectPass("h2", udp(SPARE, client), udp(dns, client));

    await balancer.configure({});
    await balancer.expectPass("h1", tcp(client, web, SYN));
  });
});

test("two backends whose member ids collide both stay in their service", () => {
  const { p4info } = builtinProgram("builtin:load-balancer");
  // The SHA-256 hashes of their actions start with the same 32 bits.
  const addresses = ["10.0.41.60", "10.1.255.183"];
  const actions = addresses.map((addr) => ({ name: "forward_to", parameters: { addr, port: 80, mac: 1 } }));
  const entries = [{ match: { dstAddr: "10.0.0.100", protocol: 6, dstPort: 80 }, actions }];
  const [service] = liveState(p4info, encodeEntries(p4info, { tables: { services: { entries } } })).entries;
  expect(service.actions.map(({ parameters }) => parameters.addr)).toEqual(addresses);
});
