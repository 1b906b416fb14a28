import { Option } from "commander";
import { invalid } from "../../base/fleet-error.ts";
import { findAccess } from "../../client/find-access.ts";
import { parseMatch, testsOf } from "../../resources/flow-match.ts";
import { asFlag, type ClientFlags, namespaceOf } from "../flags.ts";
import type { CaptureRequest } from "./listen.ts";

export interface PortFlags extends ClientFlags {
  match?: string[];
}

export const PORT_HELP = "NAME:PORT of an NF or a Deployment, or an Endpoint's name";

export const matchFlag = (): Option =>
  new Option("--match <field=value...>", "only frames with these fields of a FlowRule, such as tpDst=80").argParser(
    asFlag((word, earlier: string[] = []) => {
      // The flag takes every word that follows it.
      if (earlier.length > 0 && !word.includes("="))
        throw invalid(`${word} is not FIELD=VALUE; if it is the port, put it before --match`);
      const words = [...earlier, word];
      testsOf(parseMatch(words));
      return words;
    }),
  );

export const requestFor = (port: string, flags: PortFlags): CaptureRequest => ({
  access: findAccess(flags.config, "admin.json"),
  namespace: namespaceOf(flags),
  // Other commands call a Deployment deploy/NAME, though a rule does not.
  port: port.replace(/^(deploy|deployment|nf|endpoint|ep)\//i, ""),
  match: flags.match ?? [],
  halvings: 0,
});

export function parseCount(text: string): number {
  if (/^[1-9]\d{0,14}$/.test(text)) return Number(text);
  throw invalid("write a whole number from 1, such as 100");
}
