import { expect, test } from "vitest";
import { onEverySwitch } from "../../support/live-fleet.ts";
import { expiring, startExample } from "./example.ts";
import {
  ACK,
  at,
  collidingPair,
  FIN,
  H1,
  H1_V6,
  H2,
  H2_V6,
  ip,
  ping,
  pong,
  RST,
  SYN,
  solicitation,
  TCP,
  tcp,
  UDP,
  udp,
  unreachable,
} from "./packets.ts";

const [client, server] = [at(H1, 40_000), at(H2, 80)];

onEverySwitch("stateful-firewall", (kind) => {
  test("lets in only what answers the inside, over IPv4 and IPv6", async () => {
    const firewall = await startExample(kind, "stateful-firewall");
    await firewall.expectDiscovery();
    await firewall.expectDrop("h2", "denied", solicitation(H2_V6, H1_V6, 254));

    for (const [inside, outside] of [
      [H1, H2],
      [H1_V6, H2_V6],
    ]) {
      const [near, far] = [at(inside, 40_000), at(outside, 80)];
      const requests = [tcp(near, far, SYN), udp(near, far), ping(inside, outside, 0)];
      const errors = requests.map((request) => unreachable(outside, inside, request));
      const answers = [tcp(far, near, SYN | ACK), udp(far, near), pong(outside, inside, 0), ...errors];
      await firewall.expectDrop("h2", "denied", ...answers);
      for (const request of requests) await firewall.expectPass("h1", request);
      for (const answer of answers) await firewall.expectPass("h2", answer);

      const strays = [
        tcp(far, near, SYN),
        tcp(at(outside, 81), near),
        udp(far, at(inside, 40_001)),
        udp(far, near, { vlan: 7 }),
        ping(outside, inside, 0),
        pong(outside, inside, 1),
        unreachable(outside, { ...inside, addr: `${inside.addr}1` }, requests[0]),
      ];
      await firewall.expectDrop("h2", "denied", ...strays);
    }

    const [twinClient, twinServer] = collidingPair(client, server);
    await firewall.expectDrop("h2", "denied", tcp(twinServer, twinClient));
    await firewall.expectPass("h1", tcp(twinClient, twinServer, SYN));
    await firewall.expectPass("h2", tcp(twinServer, twinClient));
    await firewall.expectPass("h2", tcp(server, client));
    expect(await firewall.packets("opened")).toBe(7);
  });

  test("asks its acl about new connections only, and forgets those that end or fall silent", async () => {
    const firewall = await startExample(kind, "stateful-firewall");
    const [visitor, ssh] = [at(H2, 50_000), at(H1, 22)];
    await firewall.expectDrop("h1", "denied", tcp(client, at(H2, 23), SYN));
    await firewall.expectPass("h2", tcp(visitor, ssh, SYN));
    await firewall.expectPass("h1", tcp(ssh, visitor, SYN | ACK));
    await firewall.expectPass("h2", tcp(visitor, ssh));

    await firewall.configure({});
    await firewall.expectDrop("h2", "denied", tcp(at(H2, 50_001), ssh, SYN));
    await firewall.expectPass("h1", tcp(client, server, SYN));
    await firewall.expectPass("h2", tcp(server, client, SYN | ACK));

    await firewall.configure(expiring("closed", "opening"));
    await firewall.expectPass("h2", tcp(visitor, ssh, FIN | ACK));
    await firewall.expectPass("h2", tcp(visitor, ssh));
    await firewall.expectPass("h1", tcp(ssh, visitor, FIN | ACK));
    await firewall.expectPass("h1", tcp(client, server));
    await firewall.expectPass("h2", tcp(server, client, RST));
    await firewall.expectPass("h1", udp(client, server));
    await firewall.expectDrop("h2", "denied", tcp(visitor, ssh), tcp(server, client), udp(server, client));
  });

  test("lets later fragments follow a first one that passed, and drops what it cannot judge", async () => {
    const firewall = await startExample(kind, "stateful-firewall");
    for (const [inside, outside] of [
      [H1, H2],
      [H1_V6, H2_V6],
    ]) {
      const [near, far] = [at(inside, 40_000), at(outside, 53)];
      const first = (from, id) => udp(from, near, { fragment: { id, more: true } });
      const later = (id) => ip(outside, inside, UDP, Buffer.alloc(24), { fragment: { id, offset: 3 } });
      await firewall.expectPass("h1", udp(near, far));
      await firewall.expectPass("h2", first(far, 1));
      await firewall.expectPass("h2", later(1));
      await firewall.expectDrop("h2", "denied", first(at(outside, 54), 1), first(at(outside, 54), 2), later(2));
    }
    const overlapping = ip(H1, H2, TCP, Buffer.alloc(24), { fragment: { offset: 1 } });
    await firewall.expectDrop("h1", "malformed", overlapping, tcp(client, server).subarray(0, 44));
  });
});
