import { create, fromBinary } from "@bufbuild/protobuf";
import { expect, test, vi } from "vitest";
import { apply } from "../../controller/engine/admission/apply.ts";
import { prepare } from "../../controller/engine/admission/prepare.ts";
import { encodeFollow } from "../../controller/server/agents/encode-follow.ts";
import { Fleet } from "../../controller/state/fleet.ts";
import { encodeEntry } from "../../p4/entries/encode.ts";
import { FollowResponseSchema } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { parseManifest } from "../../resources/manifest.ts";
import { config, nf } from "../support/manifests.ts";

vi.mock("../../p4/entries/encode.ts", { spy: true });

const entries = (priority) =>
  Array.from({ length: 1000 }, (_, dstPort) => ({ priority, match: { protocol: 6, dstPort }, action: "deny" }));
const acl = (list) => config("acl", { tables: { acl: { entries: list } } });
const firewall = nf("fw", { p4File: "builtin:firewall", configRef: { name: "acl" } });

function prepared(fleet, manifests) {
  const steps = prepare(fleet, manifests, fleet.programs);
  for (let count = 0; ; count++) {
    const { done, value } = steps.next();
    if (done) return { drafts: value, count };
  }
}

test.each([
  ["comes with its NF", [], [firewall, acl(entries(1))]],
  ["gains an NF", [acl(entries(1))], [firewall]],
  ["has every entry changed", [firewall, acl(entries(1))], [acl(entries(2))]],
  ["has its entries put in another order", [firewall, acl(entries(1))], [acl(entries(1).reverse())]],
])("a large config that %s is encoded in steps, and not in the transaction", (_name, earlier, manifests) => {
  const fleet = new Fleet(0);
  apply(fleet, earlier);
  const { revision } = fleet;
  const { drafts, count } = prepared(fleet, manifests);
  expect(drafts).toEqual(manifests.map((manifest) => parseManifest(manifest)));
  expect(count).toBeGreaterThanOrEqual(manifests.length);
  expect(fleet.revision).toBe(revision);
  expect(encodeEntry).toHaveBeenCalled();

  encodeEntry.mockClear();
  apply(fleet, manifests, "admin", { prepared: drafts });
  expect(encodeEntry).not.toHaveBeenCalled();
});

test.each([
  ["is misspelt", { priorty: 1, action: "deny" }],
  ["does not fit the program", { priority: 1, action: "explode" }],
  ["is there twice", entries(1)[0]],
])("an entry of a large table that %s is refused as it is without the steps", (_name, entry) => {
  const manifests = [firewall, acl(entries(1).with(700, entry))];
  function refusalOf(optionsOf) {
    const fleet = new Fleet(0);
    try {
      return apply(fleet, manifests, "admin", optionsOf(fleet));
    } catch ({ message, path }) {
      return { message, path };
    }
  }
  const refusal = refusalOf((fleet) => ({ prepared: prepared(fleet, manifests).drafts }));
  expect(refusal).toEqual(refusalOf(() => ({})));
  expect(refusal.path).toContain(700);
});

test("an Assignment that is joined from encoded parts reads back as it was", () => {
  const rules = [1, 2].map((port) => ({
    uid: `r${port}`,
    port,
    legs: [{ hop: { to: { case: "deliver", value: 2 } } }],
  }));
  const value = { generation: 7n, endpointPorts: [1, 2], rules, arrivals: [{ shim: { path: 9 } }] };
  for (const response of [{}, { message: { case: "assignment", value }, nowMs: 5n }]) {
    expect(fromBinary(FollowResponseSchema, encodeFollow(response))).toEqual(create(FollowResponseSchema, response));
  }
});
