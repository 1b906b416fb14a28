// What sharing costs on BMv2: a program's packet rate linked with three more residents, over its rate alone.
import { loadavg } from "node:os";
import { parseArgs } from "node:util";
import { openSession } from "../agent/p4runtime/session.ts";
import { isBmv2Installed } from "../bmv2/lab/bmv2-process.ts";
import type { Program } from "../p4/program.ts";
import { testProgram } from "../test/agent/assignments.ts";
import { builtin, byAgent, FRAME, inTurns, median } from "./passes.ts";

const { values } = parseArgs({ options: { rounds: { type: "string", default: "15" } } });
const ROUNDS = Number(values.rounds);

const LIBRARY = ["stateful-firewall", "nat", "monitor"].map(builtin);
/** Programs with headers of their own, which the linker cannot overlay. */
const STRANGERS = ["matching", "parsing", "copying"].map(testProgram);

async function pushAlone(address: string, program: Program): Promise<void> {
  const session = await openSession({ address, deviceId: 0n });
  await session.push(program, 0n);
  session.close();
}

async function measure(name: string) {
  const program = builtin(name);
  const runs = {
    alone: { push: (address: string) => pushAlone(address, program), frame: FRAME, leftBytes: FRAME.length },
    "one pass, beside 3 library NFs": byAgent([program, ...LIBRARY], "link"),
    "one pass, beside 3 with other headers": byAgent([program, ...STRANGERS], "link"),
    "from an Endpoint, beside 3 library NFs": byAgent([program, ...LIBRARY], "endpoint"),
    "the same, by a rule that matches on headers": byAgent([program, ...LIBRARY], "matched"),
  };
  const rounds = await inTurns(Object.values(runs), ROUNDS);
  return Object.keys(runs).map((run, at) => ({
    program: name,
    run,
    "packets/s": Math.round(median(rounds.map((round) => round[at].perSecond))),
    "of alone": Number(median(rounds.map((round) => round[at].perSecond / round[0].perSecond)).toFixed(2)),
    "CPU µs": Number(median(rounds.map((round) => round[at].cpuUs)).toFixed(1)),
    "of alone, by CPU": Number(median(rounds.map((round) => round[0].cpuUs / round[at].cpuUs)).toFixed(2)),
  }));
}

if (isBmv2Installed()) {
  console.log(`simple_switch_grpc, medians of ${ROUNDS} rounds, load average ${loadavg()[0]} at the start`);
  console.table([...(await measure("firewall")), ...(await measure("wire"))]);
} else {
  console.error("simple_switch_grpc is not on PATH, and this bench measures only BMv2");
  process.exitCode = 1;
}
