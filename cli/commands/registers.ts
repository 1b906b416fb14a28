import { type Command, Option } from "commander";
import { cellsIn, type NamedCell, type Reading, readRegisters, selectionOf } from "../../client/registers.ts";
import { connect } from "../../client/rpc.ts";
import { formatCell } from "../../p4/registers/image.ts";
import { type ClientFlags, namespaceOf, outputFlag, withClientFlags } from "../flags.ts";
import { formatData } from "../print/data.ts";
import { formatTable } from "../print/table.ts";

interface Flags extends ClientFlags {
  index?: string;
  set?: string;
  reset?: true;
  output?: "json" | "yaml";
}

const EXAMPLES = `
It lists the cells that are not zero. Reading holds no packet.

Examples:
  p4fleet registers sketch
  p4fleet registers deploy/fw connections -o json
  p4fleet registers sketch seen --index 31 --set 0x10
  p4fleet registers sketch --reset`;

export function define(command: Command): void {
  withClientFlags(command)
    .description("read or write an NF's registers on its switch, under the program's own names")
    .argument("<nf>", "NAME, or deploy/NAME for a Deployment's one replica")
    .argument("[register]", "its name, or any unique dotted suffix (default: every register)")
    .option("--index <number>", "only this cell (default: every cell)")
    .addOption(new Option("--set <value>", "write an integer, a MAC or an IP address").conflicts("reset"))
    .option("--reset", "write zeros")
    .addOption(outputFlag("json", "yaml"))
    .addHelpText("after", EXAMPLES)
    .action(async (nf: string, register: string | undefined, flags: Flags) => {
      const { index, set, reset, output } = flags;
      const namespace = namespaceOf(flags);
      const [client, selection] = [connect(flags), selectionOf(nf, namespace, { register, index })];
      if (set !== undefined || reset) {
        const change =
          set === undefined ? { case: "reset" as const, value: true } : { case: "value" as const, value: set };
        const { name } = await client.writeRegisters({ selection, change });
        if (!output) return console.log(describeWrite(name, register, flags));
      }
      const reading = await readRegisters(client, selection);
      if (!output) return console.log(formatRegisters(reading, index === undefined ? undefined : Number(index)));
      const registers = cellsIn(reading).map((cell) => ({ ...cell, value: cell.value.toString() }));
      console.log(formatData({ registers }, output));
    });
}

function describeWrite(nf: string, register: string | undefined, { index, set }: Flags): string {
  const whole = register === undefined ? "every register" : `every cell of ${register}`;
  return `${nf}: ${index === undefined ? whole : `${register}[${index}]`} ${set === undefined ? "reset" : `set to ${set}`}`;
}

/** The cell at `index` is shown even if it is zero. */
function formatRegisters(reading: Reading, index: number | undefined): string {
  const { name, labels, image } = reading;
  if (labels.length === 0) return `${name} has no registers.`;
  const held = cellsIn(reading);
  const cellAt = (register: string, at: number): NamedCell =>
    held.find((cell) => cell.register === register) ?? { register, index: at, value: 0n };
  const cells = index === undefined ? held : labels.map(({ alias }) => cellAt(alias, index));
  if (cells.length === 0) return `Every cell of ${labels.map(({ alias }) => alias).join(", ")} is zero.`;
  const widths = new Map(labels.map((label) => [label.alias, image.get(label.name)?.width ?? 0]));
  const rows = cells.map((cell) => [
    cell.register,
    String(cell.index),
    formatCell(cell.value, widths.get(cell.register) ?? 0),
  ]);
  return formatTable([["REGISTER", "INDEX", "VALUE"], ...rows]);
}
