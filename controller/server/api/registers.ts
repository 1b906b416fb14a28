import type { MessageInitShape } from "@bufbuild/protobuf";
import { FleetError, failedPrecondition, invalid, messageOf } from "../../../base/fleet-error.ts";
import { toBytes } from "../../../p4/bytes.ts";
import { parseIndex, parseRegisterWrite, type RegisterWrite } from "../../../p4/entries/register.ts";
import { aliasOf, findObject, nameOf } from "../../../p4/p4info/lookup.ts";
import { cellTypeOf } from "../../../p4/p4info/registers.ts";
import { PAGE_BITS, type Pages, recordBytes } from "../../../p4/registers/image.ts";
import type { P4Info, Register } from "../../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { AnswerRequest } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import type {
  ReadRegistersRequest,
  ReadRegistersResponseSchema,
  RegisterSelection,
  WriteRegistersRequest,
} from "../../../proto/gen/p4fleet/v1/fleet_pb.ts";
import { instanceIdOf, isCommitted, servingNameOf } from "../../../resources/network-function.ts";
import { heirOf } from "../../state/buckets.ts";
import { isStandby } from "../../state/standbys.ts";
import type { Dispatch } from "../agents/dispatch.ts";
import type { QueryRequest, Session } from "../agents/session.ts";
import type { AuditTrail } from "../security/audit.ts";
import type { Scope } from "../security/scope.ts";
import type { Writer } from "../writer.ts";
import { functionOf } from "./named-function.ts";

/*
 * Users' reads and writes of an NF's registers. They are checked here against the program's P4Info, and relayed to the
 * NF's agent. The controller keeps nothing of them: the client holds the cursor between the parts of a read.
 */

/** An agent may have to scan a large register before it answers. Clients wait for a minute. */
const TIMEOUT_MS = 50_000;
const MAX_CURSOR_LENGTH = 1024;
/** A longer value is left out of the audit log. */
const MAX_AUDITED_LENGTH = 64;

export interface RegisterCall {
  readonly writer: Writer;
  readonly dispatch: Dispatch;
  readonly scope: Scope;
}

/** An NF that is on a switch. */
interface Subject {
  readonly name: string;
  readonly namespace: string | undefined;
  readonly uid: string;
  /** Whether a transfer could overwrite a write, or leave it behind. */
  readonly isChangingHands: boolean;
  readonly isStandby: boolean;
  readonly target: string;
  readonly p4info: P4Info;
}

/** `charge` runs work and charges its time to the caller's rate limit. */
export async function readRegisters(
  { selection, cursor, labelsOnly }: ReadRegistersRequest,
  call: RegisterCall,
  charge: <T>(work: () => T) => Promise<T>,
): Promise<MessageInitShape<typeof ReadRegistersResponseSchema>> {
  const subject = subjectOf(selection, call);
  const { name, p4info } = subject;
  const { registers, index } = select(p4info, selection);
  if (cursor.length > MAX_CURSOR_LENGTH) throw invalid("this cursor is not from an earlier part; start with none");
  const labels = registers.map((register) => ({
    name: nameOf(register),
    alias: aliasOf(register),
    signed: cellTypeOf(p4info, register)?.isSigned ?? false,
  }));
  if (labelsOnly || registers.length === 0) return { name, labels };

  let answer: AnswerRequest;
  try {
    answer = await ask(sessionOf(subject, call), subject, { case: "readState", value: { cursor } }, call.scope);
  } catch (error) {
    // Clients repeat a call that fails as unavailable, in search of another leader, which would not help here.
    if (error instanceof FleetError) return { name, labels, error: error.message };
    throw error;
  }
  if (!answer.state) throw tooOld(subject);
  const { registers: all, first, more, cursor: next, clockUs } = answer.state;
  const wanted = new Set(registers.map(nameOf));
  const selected = await charge(() =>
    all.filter((each) => wanted.has(each.name)).map((each) => (index === undefined ? each : onlyCell(each, index))),
  );
  return { name, labels, state: { registers: selected, first, more, cursor: next, clockUs } };
}

export async function writeRegisters(
  request: WriteRegistersRequest,
  call: RegisterCall,
  audit: AuditTrail,
): Promise<{ name: string }> {
  const subject = subjectOf(request.selection, call);
  const { name, namespace, p4info } = subject;
  const { register, index, value } = parseChange(p4info, request);
  if (p4info.registers.length === 0) return { name };
  if (subject.isStandby)
    throw failedPrecondition(
      `${name} is a standby, whose registers are a copy; write to the replica that it stands in for`,
    );
  if (subject.isChangingHands) {
    throw new FleetError("unavailable", `the state of ${name} is being moved, so nothing was written; try again`);
  }

  const session = sessionOf(subject, call);
  const written = request.change.case === "value" ? request.change.value : undefined;
  const cells = {
    register: register && aliasOf(register),
    index,
    value: written !== undefined && written.length <= MAX_AUDITED_LENGTH ? written : undefined,
  };
  const verb = written === undefined ? "reset-registers" : "set-register";
  const entries = [{ verb, kind: "NetworkFunction", namespace, name, cells }];
  const write = { name: register && nameOf(register), index, value: toBytes(value) };
  const settle = await audit.begin({ caller: call.scope.caller, entries });
  const { done } = await ask(session, subject, { case: "writeRegister", value: write }, call.scope).catch(
    (error: unknown) => {
      settle(isRefusal(error) ? "refused" : "unknown");
      if (isRefusal(error)) throw error;
      const doubt = `the write to ${name} was not confirmed, so read its registers before you repeat it`;
      throw new FleetError("unavailable", `${doubt}: ${messageOf(error)}`);
    },
  );
  settle(done ? "done" : "refused");
  if (!done) throw tooOld(subject);
  return { name };
}

/** Reading and writing are allowed on the same NFs, and the Authorizer keeps viewers from writing. */
function subjectOf(selection: RegisterSelection | undefined, { writer, scope }: RegisterCall): Subject {
  const asked = selection?.reference;
  const reference = scope.writing({ ...asked, kind: asked?.kind || "NetworkFunction" });
  const nf = functionOf(writer.fleet, reference, "registers");
  const { metadata, status } = nf;
  const [name, namespace, uid] = [servingNameOf(nf), metadata.namespace, instanceIdOf(nf)];
  const heir = heirOf(writer.fleet, nf);
  const isChangingHands =
    status.transfer !== undefined || status.promotion !== undefined || (heir !== undefined && isCommitted(heir));
  if (!status.loaded) throw failedPrecondition(`${name} is ${status.phase}, and on no switch`);
  const { p4info } = writer.fleet.programs.resolve(status.loaded.program);
  return { name, namespace, uid, target: status.loaded.target, p4info, isChangingHands, isStandby: isStandby(nf) };
}

/** An index with no register selects that cell of each register that has it. */
function select(
  p4info: P4Info,
  { register: name, index: written }: Partial<RegisterSelection> = {},
): { registers: readonly Register[]; index?: number } {
  const registers = name === undefined ? p4info.registers : [findObject(p4info.registers, name, "register")];
  const [largest] = registers.toSorted((a, b) => b.size - a.size);
  if (written === undefined || !largest) return { registers };
  const index = parseIndex(largest, written);
  return { registers: registers.filter(({ size }) => index < size), index };
}

/** With no register, the change is a reset of them all. */
function parseChange(
  p4info: P4Info,
  { selection, change }: WriteRegistersRequest,
): Partial<RegisterWrite> & { value: bigint } {
  if (change.case === undefined || change.value === false) throw invalid("give a value to set, or ask for a reset");
  const { register: name, index } = selection ?? {};
  if (name === undefined) {
    if (change.case === "reset" && index === undefined) return { value: 0n };
    const names = p4info.registers.map(aliasOf).join(", ");
    throw invalid(`name the register to write; ${names ? `use one of ${names}` : "this NF has none"}`);
  }
  if (change.case === "value") return parseRegisterWrite(p4info, { name, index, value: change.value });
  const register = findObject(p4info.registers, name, "register");
  return { register, index: index === undefined ? undefined : parseIndex(register, index), value: 0n };
}

function sessionOf({ target }: Subject, { dispatch }: RegisterCall): Session {
  const session = dispatch.sessionOf(target);
  if (!session) throw new FleetError("unavailable", `${target} cannot be reached: its agent is not connected`);
  return session;
}

const isRefusal = (error: unknown): boolean => error instanceof FleetError && error.code === "failed_precondition";

/** A tenant is told why an agent refuses, but not why it failed, which may name its switch's address. */
function ask(
  session: Session,
  { name, uid, target }: Subject,
  request: QueryRequest,
  scope: Scope,
): Promise<AnswerRequest> {
  return session.ask(uid, request, TIMEOUT_MS).catch((error: unknown) => {
    if (isRefusal(error)) throw failedPrecondition(`the registers of ${name} cannot be reached: ${messageOf(error)}`);
    if (scope.tenant === undefined) throw error;
    throw new FleetError("unavailable", `the registers on ${target} cannot be reached; try again, or ask an admin why`);
  });
}

/** An agent of the first release ignores what a Query asks for, and answers with counters. */
function tooOld({ name, target }: Subject): FleetError {
  return failedPrecondition(
    `the agent of ${target} is too old to reach the registers of ${name}; ` +
      "upgrade it, and they can be reached once the NF is next loaded",
  );
}

/** What some pages say of one cell. Its page stays listed if the cell is zero, which undoes an earlier part's value. */
function onlyCell(register: Pages, index: number): Pages {
  const { buffer, byteOffset, length } = register.cells;
  const [records, step] = [Buffer.from(buffer, byteOffset, length), recordBytes(register)];
  let at = 0;
  while (at + step <= length && records.readUInt32BE(at) !== index) at += step;
  const pages = register.pages.filter((page) => page === index >>> PAGE_BITS);
  return { ...register, pages, cells: records.subarray(at, at + step) };
}
