import type { Command } from "commander";
import { invalid } from "../../base/fleet-error.ts";
import { asFlag } from "../flags.ts";
import { type Choices, UNNAMED } from "./importer.ts";

/** The flags by which `import` and `lab up` choose programs. */
export interface ChoiceFlags {
  program?: Choices["programs"];
  solution?: true;
}

export function withChoiceFlags(command: Command): Command {
  return command
    .option("--solution", "take an exercise's files from its solution folder, where it has them")
    .option("--program <[name=]p4File>", "another program, or one for a named part; repeatable", asFlag(addProgram));
}

export const choicesOf = ({ program = new Map(), solution }: ChoiceFlags): Choices => ({ programs: program, solution });

function addProgram(text: string, earlier: ChoiceFlags["program"]): ChoiceFlags["program"] {
  const [, name = UNNAMED, p4File] = /^(?:([^=/]+)=)?(.*)$/s.exec(text) ?? [];
  if (!p4File || p4File.startsWith("=")) throw invalid("write it like mine.p4, s1=mine.p4 or VDU1=builtin:firewall");
  if (earlier?.has(name)) throw invalid("give each switch or VDU one program, like s1=mine.p4");
  return new Map(earlier).set(name, p4File);
}
