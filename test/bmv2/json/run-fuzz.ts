// Fuzzes the validator against the real switch: npx tsx test/bmv2/json/run-fuzz.ts FIRST_SEED COUNT [--differences]
import { acceptedMutant, runEmbedded, startVictim } from "./fuzz.ts";

const [first = 0, count = 1000] = process.argv.slice(2, 4).map(Number);
const counts = { refused: 0, loopedOrGrew: 0, survived: 0, sameFrames: 0, crashed: 0 };
let victim = await startVictim();
for (let seed = first; seed < first + count; seed++) {
  const mutant = acceptedMutant(seed);
  const expected = mutant && runEmbedded(mutant);
  if (!expected) {
    counts[mutant ? "loopedOrGrew" : "refused"]++;
    continue;
  }
  const sent = await victim.run(mutant, expected.length);
  counts[sent ? "survived" : "crashed"]++;
  if (!sent) {
    console.log(`BMv2 did not survive ${mutant.what}`);
    await victim.stop();
    victim = await startVictim();
  } else if (`${sent}` === `${expected}`) {
    counts.sameFrames++;
  } else if (process.argv.includes("--differences")) {
    const only = (own, other) => own.find((frame) => !other.includes(frame));
    console.log(`${mutant.what}\n  BMv2     ${only(sent, expected)}\n  embedded ${only(expected, sent)}`);
  }
}
await victim.stop();
console.log(counts);
process.exitCode = counts.crashed > 0 ? 1 : 0;
