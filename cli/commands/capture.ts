import type { Command } from "commander";
import { invalid } from "../../base/fleet-error.ts";
import { printable } from "../../base/terminal.ts";
import { CAPTURE_RATE } from "../../p4/fabric/constants.ts";
import { matchFlag, PORT_HELP, type PortFlags, parseCount, requestFor } from "../capture/flags.ts";
import { type Capture, openCapture } from "../capture/listen.ts";
import { type Output, prepareOutput } from "../capture/output.ts";
import { interrupted } from "../exit.ts";
import { asFlag, withClientFlags } from "../flags.ts";

interface Flags extends PortFlags {
  count?: number;
  write?: string;
}

const EXAMPLES = `
It shows both directions, and runs until it is interrupted. Above ${CAPTURE_RATE} frames a second it misses some, and counts them.

Examples:
  p4fleet capture fw:out
  p4fleet capture h1 -c 100 -w h1.pcap --match protocol=tcp tpDst=80
  p4fleet capture fw:in -w - | wireshark -k -i -`;

export function define(command: Command): void {
  withClientFlags(command)
    .description("show the frames that pass a port, or save them for Wireshark and tcpdump")
    .argument("<port>", PORT_HELP)
    .option("-c, --count <n>", "stop after this many frames", asFlag(parseCount))
    .option("-w, --write <file>", "write a pcap file, or - for standard output")
    .addOption(matchFlag())
    .addHelpText("after", EXAMPLES)
    .action(async (port: string, flags: Flags) => {
      if (flags.write === "-" && process.stdout.isTTY)
        throw invalid("-w - writes a pcap file to the terminal; pipe it to a program, or name a file");
      const request = requestFor(port, flags);
      const openOutput = prepareOutput(flags.write, request.port);
      const capture = await openCapture(request);
      try {
        // A file is replaced only once the capture has been allowed.
        const output = openOutput(capture.stop);
        void interrupted().then(capture.stop);
        console.error(`Capturing on ${request.port}`);
        await record(capture, output, flags.count);
      } finally {
        capture.stop();
      }
    });
}

async function record(capture: Capture, output: Output, count = Number.POSITIVE_INFINITY): Promise<void> {
  let [captured, missed, unread] = [0, 0, 0];
  try {
    await capture.listen({
      onBatch(batch) {
        const frames = batch.frames.slice(0, count - captured);
        if (output.write(frames, batch.name)) captured += frames.length;
        else unread += frames.length;
        missed += Number(batch.missed);
        if (captured === count) capture.stop();
      },
      onNotice: (text) => console.error(`warning: ${printable(text)}`),
    });
  } finally {
    console.error(summaryOf(captured, missed, unread));
    await output.close();
  }
}

/** `missed` frames never came from the switch, and `unread` ones came while the output's reader was behind. */
function summaryOf(captured: number, missed: number, unread: number): string {
  const counts = `${captured} ${captured === 1 ? "frame" : "frames"} captured, ${missed + unread} missed`;
  const causes = [
    missed > 0 && `a capture takes ${CAPTURE_RATE} a second, and fewer from a switch that is busy`,
    unread > 0 && `${unread} came faster than the output was read`,
  ].filter(Boolean);
  return causes.length > 0 ? `${counts}: ${causes.join("; ")}; narrow it with --match` : counts;
}
