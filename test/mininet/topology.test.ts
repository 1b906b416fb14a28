import { describe, expect, test } from "vitest";
import { declarationsOf } from "../../cli/lab/declarations.ts";
import { parseTopology, type WrittenTopology } from "../../cli/lab/topology-file.ts";
import { parseManifest } from "../../resources/manifest.ts";

const pair: WrittenTopology = {
  switches: { s1: {}, s2: { slots: 2, labels: { zone: 1 } } },
  hosts: { h1: {} },
  links: [
    { a: "s1", b: "h1" },
    { a: "s1:1", b: "s2", bandwidth: "10 Mbit/s", delay: 2 },
  ],
};
const withLink = (a: string, b: string): WrittenTopology => ({ ...pair, links: [...(pair.links ?? []), { a, b }] });

describe("a lab's topology", () => {
  test("gets the addresses and the free ports that it leaves out", () => {
    const { hosts, cables } = parseTopology(pair);
    expect(hosts).toEqual([{ name: "h1", ip: "10.0.0.1/16", mac: "02:00:00:00:00:01", arp: {} }]);
    expect(cables).toEqual([
      { a: { node: "h1" }, b: { node: "s1", port: 2 } },
      { a: { node: "s1", port: 1 }, b: { node: "s2", port: 1 }, bandwidthMbps: 10, delayMs: 2 },
    ]);
  });

  test("is declared as an Endpoint for each host and a Link for each cable between switches", () => {
    expect(declarationsOf(parseTopology(pair)).map(parseManifest)).toMatchObject([
      { kind: "Endpoint", metadata: { name: "h1" }, spec: { port: "s1:2" } },
      {
        kind: "Link",
        metadata: { name: "s1-s2" },
        spec: { a: "s1:1", b: "s2:1", bandwidth: "10Mbps", latency: "2ms" },
      },
    ]);
  });

  test("puts a host's Endpoint in the host's namespace", () => {
    const [endpoint] = declarationsOf(parseTopology({ ...pair, hosts: { h1: { namespace: "red" } } }));
    expect(parseManifest(endpoint).metadata).toMatchObject({ name: "h1", namespace: "red" });
  });

  test("names parallel Links after their ports", () => {
    const [, ...links] = declarationsOf(parseTopology(withLink("s1", "s2"))).map(parseManifest);
    expect(links.map(({ metadata }) => metadata.name)).toEqual(["s1.1-s2.1", "s1.3-s2.2"]);
  });

  const host = (h1: object): object => ({ ...pair, hosts: { h1 } });
  test.each<[string, unknown, string, (string | number)[]]>([
    ["a misspelt field", { ...pair, link: [] }, "did you mean links?", ["link"]],
    ["no switch", { switches: {} }, "a lab has 1 to 999 switches", ["switches"]],
    ["an unknown switch", withLink("s1", "s22"), "did you mean s2?", ["links", 2, "b"]],
    ["a port that is used twice", withLink("s1:01", "s2"), "has a link already", ["links", 2, "a"]],
    ["the CPU port", withLink("s1:510", "s2"), "from 0 to 509", ["links", 2, "a"]],
    ["a link from a switch to itself", withLink("s1", "s1"), "both ends are on s1", ["links", 2]],
    ["a host with two links", withLink("h1", "s2"), "a host has one", ["links", 2, "a"]],
    ["a host with no link", { ...pair, links: [] }, "h1 has no link", ["hosts", "h1"]],
    ["a host named like a switch", { ...pair, hosts: { s1: {} } }, "s1 is a switch too", ["hosts", "s1"]],
    ["a name with a space", { switches: { "s 1": {} } }, "is not a name", ["switches", "s 1"]],
    ["an address with no prefix", host({ ip: "10.0.0.1" }), "like 10.0.0.1/24", ["hosts", "h1", "ip"]],
    ["a multicast MAC", host({ mac: "01:00:00:00:00:01" }), "not a unicast MAC", ["hosts", "h1", "mac"]],
  ])("is refused for %s, with the place and the remedy", (_, document, message, path) => {
    expect(() => parseTopology(document)).toThrow(
      expect.objectContaining({ message: expect.stringContaining(message), path }),
    );
  });
});
