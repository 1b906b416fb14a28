import { expect, test } from "vitest";
import { connectTo } from "../../client/rpc.ts";
import { startFleet } from "../support/live-fleet.ts";
import { issue } from "../support/lone-controller.ts";
import { chain, config, endpoint, nf, rule } from "../support/manifests.ts";
import { traceAndSend, traceOn, uploaded } from "./agreement.ts";

const PATIENT = { timeout: 180_000 };
const inside = (namespace, ...manifests) =>
  manifests.flat().map((each) => ({ ...each, metadata: { ...each.metadata, namespace } }));

test("a tenant traces its own packets, loops included, and gets nothing of another's", PATIENT, async () => {
  const fleet = await startFleet("embedded", { switches: { s1: {}, s2: {} }, cables: [["s1:11", "s2:11"]] });
  await fleet.apply(
    inside("red", endpoint("r1", "s2:1"), endpoint("r2", "s1:2"), chain("r1", "secret", "r2")),
    inside("red", nf("secret", { p4File: "builtin:firewall", targetName: "s1" })),
    [endpoint("h1", "s1:3"), nf("mine", { targetName: "s1" })],
    [rule("in", "h1", "mine:in"), rule("round", "mine:out", "mine:in", { protocol: "udp" })],
    rule("back", "mine:out", "h1", { protocol: "icmp" }),
  );
  const client = connectTo(await issue(fleet.controller.admin, { name: "t", role: "tenant", namespace: "default" }));

  const { assignment, blobs, json } = await client.survey({ target: "s1" });
  expect(assignment).toMatchObject({ residents: [{ name: "default/mine" }], endpointPorts: [3], arrivals: [] });
  expect(assignment.rules).toHaveLength(3);
  expect(Object.keys(blobs)).toEqual([assignment.residents[0].program]);
  expect(json).not.toMatch(/secret|"red"|"r2"/);
  await expect(client.survey({ target: "s1", namespace: "red" })).rejects.toThrow("permission denied");
  await expect(traceOn(client, "s1:2", {})).rejects.toThrow("namespace default has no Endpoint s1:2; use one of h1");

  expect((await traceOn(client, "h1", { protocol: "udp" })).verdict).toMatch(/^dropped at s1: .*look for a loop$/);
  expect((await traceOn(client, "h1", { hex: "02503446".padEnd(120, "0") })).verdict).toContain("fabric's own header");
  expect((await traceOn(fleet.client, "r1", {}, "red")).verdict).toBe("delivered to r2");

  const [text, data] = await Promise.all(
    [[], ["-o", "json"]].map((more) => fleet.cli(["trace", "--from", "h1", ...more])),
  );
  expect(text.stdout).toMatch(/NF +mine on s1, by port in\n.*No packet was sent.*\nVerdict: delivered to h1\n$/s);
  const { packet, outcomes } = JSON.parse(data.stdout);
  expect(outcomes).toEqual([{ kind: "delivered", endpoint: "h1", port: "s1:3", frame: packet.frame }]);
});

test(
  "on a Dedicated target, a trace follows the program's own copies, and ends at an opaque one",
  PATIENT,
  async () => {
    const fleet = await startFleet("embedded", { switches: { d1: { mode: "dedicated" } } });
    const { packed, p4File } = uploaded("copying");
    const copier = [
      config("copier", { multicastGroups: [{ id: 1, replicas: [1, 2] }] }),
      nf("copier", { p4File, configRef: "copier", targetName: "d1" }),
    ];
    await fleet.client.apply({ resources: copier.map((each) => JSON.stringify(each)), programs: [packed] });
    await fleet.apply(endpoint("h1", "d1:1"));
    await fleet.until("NetworkFunction", "copier");

    expect((await traceAndSend(fleet, "h1", { hex: "1001".padEnd(120, "0") })).steps).toMatchObject([
      { kind: "enter" },
      { kind: "function" },
      { kind: "change", field: "request.marks", from: "0", to: "17" },
      { kind: "remark", text: "recirculates it" },
      { kind: "add", header: "report" },
      { kind: "change", field: "request.marks", from: "17", to: "34" },
      { kind: "leave", port: "in" },
      { kind: "delivered" },
    ]);
    expect((await traceOn(fleet.client, "h1", { hex: "010100" })).verdict).toBe(
      "2 copies: 1 delivered to h1; 1 dropped at d1: it leaves by d1:2, which has no Endpoint or Link",
    );

    // No switch here takes an opaque program, so its bytes are swapped on the way to the tracer.
    const opaque = uploaded("copying", Uint8Array.of(0, 1, 2)).packed;
    const survey = async (request) => {
      const answer = await fleet.client.survey(request);
      answer.blobs[answer.assignment.residents[0].program] = opaque;
      return answer;
    };
    expect((await traceOn({ ...fleet.client, survey }, "h1", {})).verdict).toMatch(
      /^not traced past d1: the program of copier is opaque/,
    );
  },
);
