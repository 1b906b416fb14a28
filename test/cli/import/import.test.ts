import { describe, expect, test } from "vitest";
import { packagePath } from "../../../base/package-path.ts";
import { tosca } from "../../../cli/import/tosca.ts";
import { readDocuments } from "../../../input/documents.ts";
import { p4fleet } from "../../support/live-fleet.ts";

const cwd = packagePath("examples", "leases");

/** As the specification of reservations writes it: lists at the top, and its own spellings. */
const SPECIFIED = `tosca_definitions_version: tosca_simple_profile_for_nfv_1_0_0
node_templates:
  - VDU_RSV:
      type: tosca.node.nfv.VDU.Tacker
      properties:
        image: builtin:firewall
        reservation_medata:
          resource_type: { get_input: physical_host }
          id: { get_input: reservation_id }
  - VDU_NO_RSV:
      type: tosca.node.nfv.VDU.Tacker
      properties: { image: build/basic.json }
policies:
  - RSV:
      type: tosca.policies.tacker.Reservation
      properties:
        lease_id: { get_input: lease_id }
      start_actions: [SP_RSV]
      before_end_actions: [SP_RSV]
      end_actions: noop
  - SP_RSV:
      type: tosca.policies.tacker.Scaling
      properties:
        increment: 5
        min_instances: 0
        max_instances: 5
        default_instances: 0
        targets: [VDU_RSV]
`;
const PARAMETERS = "{lease_id: finals, reservation_id: hosts}";

function convert(vnfd: string, parameters = PARAMETERS, programs: Record<string, string> = {}) {
  const { manifests, ...notes } = tosca.convert({
    source: "/vnf/vnfd.yaml",
    file: "vnfd.yaml",
    bytes: Buffer.from(vnfd),
    parameters: readDocuments(Buffer.from(parameters), "parameters.yaml")[0],
    programs: new Map(Object.entries(programs)),
  });
  return { specs: manifests.map(({ value }) => value.spec), ...notes };
}

describe("the TOSCA importer", () => {
  test("reads the specification's shape whole", () => {
    expect(convert(SPECIFIED)).toMatchObject({
      specs: [
        { template: { spec: { p4File: "builtin:firewall", reservation: "hosts" } } },
        { template: { spec: { p4File: "/vnf/build/basic.json", reservation: undefined } } },
        { targets: ["VDU_RSV"], increment: 5, minInstances: 0, maxInstances: 5, defaultInstances: 0 },
        { lease: "finals", startActions: ["SP_RSV"], beforeEndActions: ["SP_RSV"], endActions: ["noop"] },
      ],
      skipped: [],
      warnings: [],
    });
  });

  test("takes a parameter file that declares its inputs", () => {
    const declared = "topology_template: {inputs: {lease_id: {default: finals}, reservation_id: {value: hosts}}}";
    expect(convert(SPECIFIED, declared)).toEqual(convert(SPECIFIED));
  });

  test("warns of an image that is no P4 program, unless it is given one", () => {
    const vnfd = SPECIFIED.replace("builtin:firewall", "cirros-0.4.0");
    expect(convert(vnfd).warnings).toEqual([expect.stringMatching(/^vnfd.yaml:6: .*--program VDU_RSV=/)]);
    for (const name of ["cirros-0.4.0", "VDU_RSV"]) {
      expect(convert(vnfd, PARAMETERS, { [name]: "builtin:firewall" })).toEqual(convert(SPECIFIED));
    }
  });

  test("gives a --program by its whole path, since the manifests may be saved anywhere", () => {
    const [{ template }] = convert(SPECIFIED, PARAMETERS, { VDU_RSV: "mine.p4" }).specs;
    expect(template.spec.p4File).toBe(`${process.cwd()}/mine.p4`);
  });

  test("lists a misspelt key as skipped", () => {
    expect(convert(SPECIFIED.replace("default_instances", "default_instance")).skipped).toEqual([
      "vnfd.yaml:27: default_instance",
    ]);
  });

  test.each([
    ["get_input: lease_id", "get_input: lease", /^vnfd.yaml:17: the input lease has no value; add "lease: VALUE"/],
    ["start_actions: [SP_RSV]", "start_actions: [SP_RVS]", /^vnfd.yaml:18: .*SP_RVS; did you mean SP_RSV/],
    ["targets: [VDU_RSV]", "targets: [VDU9]", /^vnfd.yaml:28: there is no VDU called VDU9/],
    ["{ get_input: physical_host }", "physical:host", /^vnfd.yaml:8: .*did you mean physical_host/],
    ["{ image: build/basic.json }", "{}", /^vnfd.yaml:10: VDU_NO_RSV has no image/],
    [/VDU\.Tacker/g, "CP.Tacker", /has no VDU/],
  ])("refuses %s written as %s, with the line", (right, wrong, cause) => {
    expect(() => convert(SPECIFIED.replace(right, wrong))).toThrow(cause);
  });
});

describe("p4fleet import", () => {
  test("turns Tacker's shape into manifests that scale with the lease, and lists what it skipped", async () => {
    const imported = await p4fleet(["import", "tosca/vnfd.yaml", "-p", "tosca/parameters.yaml"], { cwd });
    expect(imported.stderr.trim().split("\n")).toEqual([
      "skipped tosca/vnfd.yaml:14: flavor",
      "skipped tosca/vnfd.yaml:18: uplink (tosca.nodes.nfv.CP.Tacker)",
    ]);
    const plan = (file: string) =>
      p4fleet(["plan", "-f", "targets.yaml", "lease.yaml", file, "--at", "2030-01-10 19:00", "-o", "json"], {
        cwd,
        input: imported.stdout,
      }).then(({ stdout }) => JSON.parse(stdout).placements.map(({ target }: { target: string }) => target));
    const [fromTosca, byHand] = await Promise.all([plan("-"), plan("burst.yaml")]);
    expect(fromTosca).toHaveLength(5);
    expect(fromTosca).toEqual(byHand);
  });

  test.each([
    [
      "an impossible range",
      SPECIFIED.replace("min_instances: 0", "min_instances: 6"),
      /input:26: .*below minInstances/,
    ],
    ["a file of another sort", "kind: Lease", /is not a TOSCA VNFD/],
  ])("prints nothing for %s", async (_, vnfd, cause) => {
    const input = vnfd.replace(/\{ get_input: (\w+) \}/g, "$1");
    expect(await p4fleet(["import", "-"], { input })).toEqual({
      status: 1,
      stdout: "",
      stderr: expect.stringMatching(cause),
    });
  });
});
