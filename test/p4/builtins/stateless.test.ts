import { expect, test } from "vitest";
import { parseBmv2Json } from "../../../bmv2/json/parse.ts";
import { linkObstacles } from "../../../bmv2/link/obstacles.ts";
import { builtinNames, builtinProgram } from "../../../p4/builtins.ts";
import { onEverySwitch } from "../../support/live-fleet.ts";
import { startExample } from "./example.ts";
import { ACK, at, FIN, H1, H1_V6, H2, H2_V6, ping, RST, SYN, solicitation, tcp, udp } from "./packets.ts";

const [client, server] = [at(H1, 40_000), at(H2, 80)];

onEverySwitch("The stateless NFs of the library", (kind) => {
  test("wire passes any frame, and counts it by port", async () => {
    const wire = await startExample(kind, "wire");
    await wire.expectDiscovery();
    await wire.expectPass("h1", tcp(client, server));
    expect(await wire.counters()).toEqual({ received: { 1: 3, 2: 3 } });
  });

  test("firewall follows its highest matching entry, and allows the rest", async () => {
    const firewall = await startExample(kind, "firewall");
    firewall.send("h1", tcp(client, at(H2, 23), SYN));
    firewall.send("h2", tcp(at(H2_V6, 40_000), at(H1_V6, 23), SYN));
    firewall.send("h2", tcp(at(H2, 40_000), at(H1, 80), SYN));
    const hits = async () => Object.fromEntries((await firewall.entries("acl")).map((e) => [e.priority, e.packets]));
    await expect.poll(hits).toEqual({ 30: 2, 20: 0, 10: 1 });

    await firewall.expectPass("h2", tcp(at(H2, 40_000), at(H1, 22), SYN));
    await firewall.expectPass("h1", tcp(client, server, SYN));
    await firewall.expectPass("h2", tcp(server, client, SYN | ACK));
    await firewall.expectDiscovery();
  });

  test("a firewall that denies all lets neighbour discovery through, unless a router has forwarded it", async () => {
    const firewall = await startExample(kind, "firewall");
    await firewall.configure({ acl: { entries: [{ priority: 1, action: "deny" }] } });
    firewall.send("h2", solicitation(H2_V6, H1_V6, 254));
    await expect.poll(() => firewall.entries("acl")).toMatchObject([{ packets: 1 }]);
    await firewall.expectDiscovery();
  });

  test("monitor changes nothing, not even a broken frame, and counts by kind, size and entry", async () => {
    const monitor = await startExample(kind, "monitor");
    await monitor.expectDiscovery();
    await monitor.expectPass("h1", tcp(client, server, SYN));
    await monitor.expectPass("h1", tcp(client, server, FIN | ACK, { data: Buffer.alloc(1460) }));
    await monitor.expectPass("h2", tcp(server, client, RST));
    await monitor.expectPass("h1", udp(client, server, { data: Buffer.alloc(200), fragment: { more: true } }));
    await monitor.expectPass("h1", ping(H1, H2, 1).subarray(0, 30));

    expect(await monitor.counters()).toEqual({
      received: { 1: 6, 2: 4 },
      ipv4: { 1: 4, 2: 1 },
      ipv6: { 1: 1, 2: 1 },
      arp: { 1: 1, 2: 2 },
      broadcast: { 1: 1, 2: 1 },
      fragments: { 1: 1 },
      malformed: { 1: 1 },
      tcp_syn: { 1: 1 },
      tcp_fin: { 1: 1 },
      tcp_rst: { 2: 1 },
      protocols: { 6: 3, 17: 1, 58: 2 },
      sizes: { 0: 4, 1: 4, 2: 1, 5: 1 },
    });
    const flows = await monitor.entries("flows");
    expect(Object.fromEntries(flows.map(({ priority, packets }) => [priority, packets]))).toEqual({ 20: 2, 10: 1 });
  });
});

test.each(builtinNames())("builtin:%s can share a switch", (name) => {
  expect(linkObstacles(parseBmv2Json(builtinProgram(`builtin:${name}`).deviceConfig))).toEqual([]);
});
