import { invalid } from "../../../base/fleet-error.ts";
import { parseRegisterWrite } from "../../../p4/entries/register.ts";
import { aliasOf, findObject } from "../../../p4/p4info/lookup.ts";
import { cellTypeOf } from "../../../p4/p4info/registers.ts";
import type { Command, SwitchState } from "./switch-state.ts";

/**
 * The CLI's values are decimal, whatever zeros lead them, and BMv2 stores their bits whether or not the register is
 * signed: -1 fills an unsigned cell with ones. A config takes the number that the program would read.
 */
function asConfigValue({ p4info }: SwitchState, name: string, word: string): string {
  const type = cellTypeOf(p4info, findObject(p4info.registers, name, "register"));
  if (!type || !/^[+-]?\d+$/.test(word)) return word;
  const value = BigInt(word);
  const [signed, unsigned] = [BigInt.asIntN(type.width, value), BigInt.asUintN(type.width, value)];
  const fits = value === signed || value === unsigned;
  return String(fits ? (type.isSigned ? signed : unsigned) : value);
}

export const REGISTER_COMMANDS: Record<string, Command> = {
  register_write(state, { number, words }) {
    const [name = "", cell, word = ""] = words;
    if (words.length !== 3) throw invalid("it takes a register, an index and a value");
    const value = asConfigValue(state, name, word);
    const { register, index } = parseRegisterWrite(state.p4info, { name, index: cell, value });
    state.registers.push({ line: number, register, index, written: { name: aliasOf(register), index, value } });
  },

  /** Registers start as zeros, so a reset only takes back the earlier lines. */
  register_reset({ p4info, registers }, { words }) {
    if (words.length !== 1) throw invalid("it takes a register, and nothing else");
    const register = findObject(p4info.registers, words[0] ?? "", "register");
    for (const write of registers.splice(0)) if (write.register !== register) registers.push(write);
  },
};
