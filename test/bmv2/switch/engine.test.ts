import { expect, test } from "vitest";
import { HASHES } from "../../../bmv2/switch/datapath/hash.ts";
import { Meter } from "../../../bmv2/switch/datapath/meter.ts";
import { loadPipeline } from "../../../bmv2/switch/p4runtime/pipeline.ts";
import { toHex } from "../../../p4/bytes.ts";
import { encodeEntries } from "../../../p4/entries/encode.ts";
import { Update_Type as Change } from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import { bytes, testProgram } from "./rig.ts";

test("with no server, a trace shows each stage and table that a frame meets, and its headers there", () => {
  const program = testProgram("matching");
  const steps = [];
  const pipeline = loadPipeline(program, {
    transmit: (port) => steps.push(`out ${port}`),
    trace(event) {
      const verdict = pipeline.engine.describe().get("query").get("verdict");
      if ("port" in event) steps.push(`${event.kind} on ${event.port} with verdict ${verdict}`);
      else if (event.table?.name.endsWith(".exacts"))
        steps.push(`${event.table.name} runs ${event.call.action.name}(${event.call.args})`);
    },
  });
  const entries = [{ match: { small: 5, valid: 1 }, action: { name: "answer", parameters: { verdict: 9 } } }];
  for (const entity of encodeEntries(program.p4info, { tables: { exacts: { entries } } })) {
    pipeline.write(Change.INSERT, entity);
  }
  pipeline.engine.process(4, bytes(`00 00 0005 ${"00".repeat(16)}`));
  expect(steps).toEqual([
    "ingress on 4 with verdict 0",
    "TestIngress.exacts runs TestIngress.answer(9)",
    "egress on 1 with verdict 9",
    "out 1",
  ]);
});

test("names and log text that look like JavaScript stay text", () => {
  const { p4info, deviceConfig } = testProgram("hazardous");
  const awkward = "a\"'`*/\n); throw 1; (";
  const escaped = JSON.stringify(awkward).slice(1, -1);
  const text = deviceConfig.toString().replaceAll(/padding|request|turn|cutting/g, (name) => name + escaped);
  const seen = [];
  const { engine } = loadPipeline(
    { p4info, deviceConfig: Buffer.from(text) },
    { transmit: (_, frame) => seen.push(toHex(frame)), log: (line) => seen.push(line) },
  );
  engine.process(1, bytes("00000000 05 ff"));
  expect(seen).toEqual([`cutting${awkward} to 5 bytes`, "0000000005"]);
});

test("a meter earns tokens at its two rates, up to their bursts", () => {
  const meter = new Meter({ cir: 1000n, cburst: 2n, pir: 2000n, pburst: 3n });
  const colours = (nowUs, count) => Array.from({ length: count }, () => meter.colour(1, nowUs)).join("");
  expect([colours(0, 4), colours(1000, 3), colours(9_000_000, 4)]).toEqual(["0012", "012", "0012"]);
});

test("the hashes that only hand-written JSON can ask for give their check values", () => {
  const digits = Buffer.from("123456789");
  expect([HASHES.crcCCITT(digits, 9), HASHES.xor32(digits, 9)]).toEqual([0x29b1, 0x3d04040c]);
});
