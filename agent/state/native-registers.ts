import { create } from "@bufbuild/protobuf";
import { invalid } from "../../base/fleet-error.ts";
import { fromBytes, toBytes } from "../../p4/bytes.ts";
import { idOf, nameOf } from "../../p4/p4info/lookup.ts";
import { cellTypeOf } from "../../p4/p4info/registers.ts";
import { encodeCells, type RegisterShape, splitIntoPages } from "../../p4/registers/image.ts";
import type { P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { EntitySchema, Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Session } from "../p4runtime/session.ts";
import { RegisterLog } from "./register-log.ts";
import type { RegisterWrite } from "./stateful-nf.ts";

/* Registers through P4Runtime itself, for a server that has them. It has no gate, so the NF runs on meanwhile. */

/** Those whose cells are numbers. */
function registersIn(p4info: P4Info): (RegisterShape & { id: number })[] {
  return p4info.registers.flatMap((register) => {
    const type = cellTypeOf(p4info, register);
    return type ? { id: idOf(register), name: nameOf(register), width: type.width, size: register.size } : [];
  });
}

export async function readNative(session: Session, p4info: P4Info): Promise<RegisterLog> {
  const registers = registersIn(p4info);
  const log = new RegisterLog(registers);
  for (const register of registers) {
    const entities = await session.read([{ entity: { case: "registerEntry", value: { registerId: register.id } } }]);
    const cells = entities.flatMap(({ entity }) => {
      const { index, data } = entity.case === "registerEntry" ? entity.value : { index: undefined, data: undefined };
      const value = data?.data.case === "bitstring" ? fromBytes(data.data.value) : BigInt(data?.data.value === true);
      return value === 0n ? [] : { index: Number(index?.index ?? 0), value };
    });
    const records = encodeCells(
      register,
      cells.sort((a, b) => a.index - b.index),
    );
    for (const [page, content] of splitIntoPages(register, records)) log.setPage(register.name, page, content);
  }
  return log;
}

/** In order, since a later write may change a cell that an earlier one set with all the others. */
export async function writeNative(session: Session, p4info: P4Info, writes: readonly RegisterWrite[]): Promise<void> {
  const registers = registersIn(p4info);
  for (const { name, index, value } of writes) {
    const updates = registers
      .filter((register) => name === "" || name === register.name)
      .map(({ id: registerId }) => {
        const data = { data: { case: "bitstring", value: toBytes(value) } } as const;
        const entry = { registerId, index: index === undefined ? undefined : { index: BigInt(index) }, data };
        return {
          type: Update_Type.MODIFY,
          entity: create(EntitySchema, { entity: { case: "registerEntry", value: entry } }),
        };
      });
    const [refusal] = await session.write(updates);
    if (refusal) throw invalid(`the switch refused to write ${name || "a register"}: ${refusal.reason}`);
  }
}
