import { expect, test } from "vitest";
import { parseBmv2Json } from "../../../bmv2/json/parse.ts";
import { SCALARS } from "../../../bmv2/link/fabric-fields.ts";
import { liveOnEntry } from "../../../bmv2/link/liveness.ts";
import { FIREWALL } from "../../agent/assignments.ts";

const live = liveOnEntry(parseBmv2Json(FIREWALL.deviceConfig), SCALARS).join(" ");

test.each([
  ["one branch of ingress writes, and a key reads", "_addresses_src6"],
  ["only some parser states write", "_flow_dst_port"],
  ["a parser error can leave unwritten", "_flow_ether_type"],
])("a field is live on entry that %s", (_, name) => {
  expect(live).toContain(name);
});

test.each([
  ["is always written before it is read", "tmp"],
  ["nothing reads", "_flow_vlan_id"],
])("a field is not live on entry that %s", (_, name) => {
  expect(live).not.toContain(name);
});
