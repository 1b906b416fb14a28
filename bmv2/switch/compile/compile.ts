import type { Program } from "../../json/program.ts";
import type { Fields } from "../datapath/fields.ts";
import type { Packet } from "../datapath/packet.ts";
import type { State } from "../datapath/state.ts";
import type { Surroundings } from "../datapath/surroundings.ts";
import { controlCode } from "./control.ts";
import { deparserCode } from "./deparser.ts";
import { bigintCode } from "./expression.ts";
import { parserCode } from "./parser.ts";
import { createUnit, faultCode, type Unit } from "./unit.ts";

/** The programmable stages of v1model. Each works on the Fields that it was compiled for, and may throw a Fault. */
export interface Stages {
  parse(packet: Packet): void;
  ingress(packet: Packet): void;
  /** Reports the digest that the packet asks for. */
  digest(packet: Packet): void;
  egress(packet: Packet): void;
  deparse(packet: Packet): Uint8Array;
}

/** Turns a program into JavaScript functions. */
export function compileProgram(program: Program, fields: Fields, state: State, surroundings: Surroundings): Stages {
  const unit = createUnit(program, fields, state, surroundings);
  return unit.evaluate(`{
    parse: ${parserCode(unit)},
    ingress: ${controlCode(unit, program.ingress)},
    digest: ${digestCode(unit)},
    egress: ${controlCode(unit, program.egress)},
    deparse: ${deparserCode(unit)},
  }`) as Stages;
}

function digestCode(unit: Unit): string {
  const cases = unit.program.learnLists.map((list) => {
    const values = list.fields.map(({ value }) => bigintCode(unit, value));
    return `case ${list.id}: return ${unit.bind(unit.surroundings)}.digest(${unit.bind(list)}, [${values.join(", ")}]);`;
  });
  return `(packet) => {
    switch (packet.digest) {
      ${cases.join("\n")}
      default: ${faultCode(unit, "it asks for a digest that the program does not have")};
    }
  }`;
}
