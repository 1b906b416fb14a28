import { expect, test } from "vitest";
import { digestOf, packProgram } from "../../p4/program.ts";
import { testProgram } from "../agent/assignments.ts";
import { onEverySwitch, startFleet } from "../support/live-fleet.ts";
import { chain, endpoint, nf } from "../support/manifests.ts";

/** A program's JSON as the compilers of 2017 wrote it. */
function aged(program) {
  const json = JSON.parse(program.deviceConfig.toString());
  json.field_aliases = [];
  for (const type of json.header_types) Object.assign(type, { length_exp: null, max_length: null });
  for (const table of json.pipelines.flatMap(({ tables }) => tables)) delete table.action_ids;
  return { ...program, deviceConfig: Buffer.from(JSON.stringify(json).replaceAll('"value":"0x', '"value":"')) };
}

const sealed = (sum) =>
  Buffer.from(`020000000002 020000000001 1234 ${sum} 0102a0b0`.replaceAll(" ", "").padEnd(120, "0"), "hex");

onEverySwitch("a checksum over a field and a whole header", (kind) => {
  test("is right on a Shared target, and on the Dedicated one that an old compiler's JSON gets", async () => {
    const fleet = await startFleet(kind, { switches: { s1: {}, d1: { mode: "dedicated" } } });
    const programs = { s1: testProgram("sealing"), d1: aged(testProgram("sealing")) };
    for (const [target, program] of Object.entries(programs)) {
      const packed = packProgram(program);
      fleet.programs.push(packed);
      const [name, from, to] = [`on-${target}`, `${target}-in`, `${target}-out`];
      await fleet.apply(
        [endpoint(from, `${target}:1`), endpoint(to, `${target}:2`)],
        nf(name, { p4File: `sealing@${digestOf(packed)}` }),
        chain(from, name, to),
      );
      expect((await fleet.get("NetworkFunction", name)).status.placement.target).toBe(target);
      fleet.send(`${target}:1`, sealed("0000"));
      await expect.poll(() => fleet.portsOf(sealed("4c19"))).toContain(`${target}:2`);
    }
  });
});
