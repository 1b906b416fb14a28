import { logVerbosity, setLogVerbosity } from "@grpc/grpc-js";
import type { Command } from "commander";
import { invalid } from "../../base/fleet-error.ts";
import { printable } from "../../base/terminal.ts";
import { findAccess } from "../../client/find-access.ts";
import { interrupted } from "../exit.ts";
import { asFlag, type ClientFlags, namespaceOf, withClientFlags } from "../flags.ts";
import { startForwarder } from "../port-forward/forwarder.ts";

/** The port that IANA has assigned to P4Runtime. */
const P4RUNTIME_PORT = 9559;

const EXAMPLES = `
Clients may use any device id, and have the rights of your token. It runs until it is interrupted.

Examples:
  p4fleet port-forward learner
  p4fleet port-forward deploy/router 50051`;

export function define(command: Command): void {
  withClientFlags(command)
    .description("serve an NF's own P4Runtime on 127.0.0.1, wherever the NF runs")
    .argument("<nf>", "NAME, or deploy/NAME for a Deployment's one replica")
    .argument("[local-port]", "the port to listen on; 0 takes a free one", asFlag(parsePort), P4RUNTIME_PORT)
    .addHelpText("after", EXAMPLES)
    .action(async (nf: string, port: number, flags: ClientFlags) => {
      // gRPC would print its own words for a port that is taken.
      if (!process.env.GRPC_VERBOSITY) setLogVerbosity(logVerbosity.NONE);
      const forwarder = await startForwarder({
        access: findAccess(flags.config, "admin.json"),
        nf,
        namespace: namespaceOf(flags),
        port,
        log: (message) => console.error(printable(message)),
      });
      void interrupted().then(forwarder.stop);
      console.log(`Forwarding P4Runtime from ${forwarder.address} to ${nf}`);
      const reason = await forwarder.ended;
      if (reason) throw reason;
    });
}

function parsePort(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65535) return Number(text);
  throw invalid("write a number up to 65535, such as 9559; the address is always 127.0.0.1");
}
