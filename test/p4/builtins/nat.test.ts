import { expect, test } from "vitest";
import { onEverySwitch } from "../../support/live-fleet.ts";
import { expiring, startExample } from "./example.ts";
import {
  ACK,
  at,
  collidingWith,
  H1,
  H2,
  ip,
  isAt,
  ping,
  pong,
  portsIn,
  RST,
  SYN,
  tcp,
  udp,
  unreachable,
  VIRTUAL,
  whoHas,
} from "./packets.ts";

const [client, server] = [at(H1, 40_000), at(H2, 80)];
const ROUTER = { ...H2, addr: "192.0.2.1" };
const OPTIONS = { options: Buffer.from([1, 1, 1, 0]) };

/** Sends what `build` makes for an inside socket, and returns the public socket that took its place. */
async function open(nat, inside, build) {
  const seen = await nat.cross("h1", build(inside));
  const outside = at(VIRTUAL, portsIn(seen).src);
  expect(seen.toString("hex")).toBe(build(outside).toString("hex"));
  return outside;
}

onEverySwitch("nat", (kind) => {
  test("translates TCP, UDP, pings and the errors about them, with every checksum right", async () => {
    const nat = await startExample(kind, "nat");
    await nat.expectDiscovery();
    await nat.expectAnswer("h2", whoHas(H2, VIRTUAL), isAt(VIRTUAL, H2));
    await nat.expectAnswer("h2", ping(H2, VIRTUAL, 5, { ttl: 3 }), pong(VIRTUAL, H2, 5));

    const builders = [
      (from, to) => tcp(from, to),
      (from, to) => tcp(from, to, ACK, { ...OPTIONS, data: Buffer.alloc(1456, 0xfe) }),
      (from, to) => udp(from, to),
      (from, to) => udp(from, to, { checksum: 0 }),
    ];
    for (const build of builders) {
      const mapped = await open(nat, client, (from) => build(from, server));
      await nat.expectPass("h2", build(server, mapped), build(server, client));
      // The least that a router may quote, and enough to reach TCP's checksum.
      for (const bytes of [32, 44]) {
        const error = (to) => unreachable(ROUTER, to, build(to, server), bytes);
        await nat.expectPass("h2", error(mapped), error(client));
        const refusal = (from) => unreachable(from, H2, build(server, from), bytes);
        await nat.expectPass("h1", refusal(client), refusal(mapped));
      }
    }

    // Data that makes the translated checksum zero, which UDP must write as all ones.
    const mapped = await open(nat, client, (from) => udp(from, server));
    const data = udp(mapped, server, { data: Buffer.alloc(2) }).subarray(40, 42);
    await nat.expectPass("h1", udp(client, server, { data }), udp(mapped, server, { data, checksum: 0xffff }));

    const request = await nat.cross("h1", ping(H1, H2, 7));
    const { id } = portsIn(request);
    expect(request).toEqual(ping(VIRTUAL, H2, id));
    await nat.expectPass("h2", pong(H2, VIRTUAL, id), pong(H2, H1, 7));
    await nat.expectPass("h2", unreachable(ROUTER, VIRTUAL, request), unreachable(ROUTER, H1, ping(H1, H2, 7)));
  });

  test("gives each reply to its own host, even when their hashes collide, and lets nothing else in", async () => {
    const nat = await startExample(kind, "nat");
    await nat.configure({ ...nat.tables, ...expiring("closed") });
    const hosts = [0, 1, 2, 3, 4].map((nth) => ({ ...collidingWith(client, nth), mac: `02:00:00:00:02:0${nth}` }));
    const connect = (host) => open(nat, host, (from) => tcp(from, server, SYN));
    const mapped = [];
    for (const host of hosts.slice(0, 4)) mapped.push(await connect(host));
    await nat.expectDrop("h1", "table_full", tcp(hosts[4], server, SYN));
    for (const [nth, each] of mapped.entries()) await nat.expectPass("h2", tcp(server, each), tcp(server, hosts[nth]));

    const strays = [
      tcp(server, mapped[0], SYN),
      tcp(at(H2, 81), mapped[0]),
      tcp({ ...server, addr: "10.0.0.3" }, mapped[0]),
      tcp(server, mapped[0], ACK, { vlan: 7 }),
      tcp(server, at(VIRTUAL, 22), SYN),
      tcp(server, client),
      udp(server, mapped[0]),
      unreachable(ROUTER, VIRTUAL, udp(mapped[0], server)),
    ];
    await nat.expectDrop("h2", "unsolicited", ...strays);
    await nat.expectDrop("h1", "fragments", udp(client, server, { fragment: { more: true } }));
    await nat.expectDrop("h1", "unsupported", ip(H1, H2, 47, Buffer.alloc(30)), tcp(client, at(VIRTUAL, 8080), SYN));
    await nat.expectDrop("h1", "malformed", tcp(client, server).subarray(0, 44));

    await nat.expectPass("h2", tcp(server, mapped[0], RST), tcp(server, hosts[0], RST));
    await nat.expectDrop("h2", "unsolicited", tcp(server, mapped[0]));
    await connect(hosts[4]);
  });

  test("forwards a port, leaves alone what its policy exempts, and with an empty config is a wire", async () => {
    const nat = await startExample(kind, "nat");
    const [visitor, front, web] = [at(H2, 50_000), at(VIRTUAL, 8080), at(H1, 80)];
    await nat.expectPass("h2", tcp(visitor, front, SYN), tcp(visitor, web, SYN));
    await nat.expectPass("h1", tcp(web, visitor, SYN | ACK), tcp(front, visitor, SYN | ACK));
    await open(nat, web, (from) => tcp(from, at(H2, 50_001), SYN));
    await nat.expectDrop("h2", "conflicts", tcp(at(H2, 50_001), front, SYN));

    const policy = { entries: [{ priority: 1, match: { outsideAddr: "192.0.2.0/24" }, action: "bypass" }] };
    await nat.configure({ ...nat.tables, policy });
    await nat.expectPass("h1", ping(H1, ROUTER, 1));
    await nat.expectPass("h2", ping(ROUTER, H1, 1));
    await nat.expectPass("h2", tcp(visitor, front), tcp(visitor, web));

    await nat.configure({});
    await nat.expectPass("h1", tcp(client, server, SYN));
    await nat.expectPass("h2", tcp(server, client, SYN | ACK));
  });
});
