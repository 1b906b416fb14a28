import { expect, test } from "vitest";
import { loadPipeline } from "../../../bmv2/switch/p4runtime/pipeline.ts";
import { toHex } from "../../../p4/bytes.ts";
import { onEachSwitch } from "./each-switch.ts";
import { bytes, on, testProgram } from "./rig.ts";

const program = testProgram("hazardous");

onEachSwitch((rig) => {
  test("truncates a frame, and leaves a shorter one alone", async () => {
    await rig.load(program);
    expect(await rig.exchange(2, "00000000 06 aabbcc")).toEqual([on(1, "00000000 06 aa")]);
    expect(await rig.exchange(2, "00000000 40 aabbcc")).toEqual([on(1, "00000000 40 aabbcc")]);
  });
});

test.each([
  ["fails an assert", "dead0001", /assert failed/],
  ["recirculates for ever", "dead0002", /more than 32768 passes/],
  ["keeps the parser in a loop", "dead0003", /parser does not end/],
  ["grows by 768 bytes", "dead0004", /grew by more than 512 bytes/],
  ["indexes a stack past its end", "dead0005", /outside the stack padding/],
])(
  "a packet that %s, and would kill BMv2, is dropped with the reason, and the next goes through",
  (_, hazard, reason) => {
    const [sent, faults] = [[], []];
    const { engine } = loadPipeline(program, {
      transmit: (_port, frame) => sent.push(toHex(frame)),
      fault: (why) => faults.push(why),
    });
    engine.process(2, bytes(`${hazard} 05`));
    engine.process(2, bytes("00000000 05"));
    expect([faults, sent]).toEqual([[expect.stringMatching(reason)], ["0000000005"]]);
  },
);
