import { status } from "@grpc/grpc-js";
import { idOf } from "../../../p4/p4info/lookup.ts";
import type { ActionProfile } from "../../../proto/gen/p4/config/v1/p4info_pb.ts";
import {
  type ActionProfileActionSet,
  type ActionProfileGroup,
  type ActionProfileMember,
  Update_Type as Change,
  type TableAction,
} from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Call } from "../datapath/match-table.ts";
import { Slots } from "../datapath/slots.ts";
import type { ActionSet } from "./action-set.ts";
import { demand, type EntityInit, refuse } from "./protocol.ts";

/** Bounds the sum of a group's weights when neither the program nor the group does. */
const MAX_WEIGHT = 1 << 16;

/** A table entry's reference to a member, a group or a one-shot set. */
export interface Binding {
  calls: readonly Call[];
  release(): void;
}

/** BMv2 has no weights: it keeps as many copies of a member as it needs, and chooses among them in slot order. */
interface Copy {
  slot: number;
  call: Call;
}

interface Member {
  /** The member's copies share this call, so a change reaches them all. */
  call: Call;
  copies: Copy[];
  /** The member's weight in each group that has it. */
  weights: Map<Group, number>;
  users: number;
}

interface Group {
  written: ActionProfileGroup;
  calls: Call[];
  users: number;
}

/** The members and groups of one action profile or selector. Watch ports are stored, and count as up. */
export class Profile {
  private readonly slots = new Slots<Copy>();
  private readonly members = new Map<number, Member>();
  private readonly groups = new Map<number, Group>();
  private oneShots = 0;

  constructor(
    private readonly info: ActionProfile,
    private readonly actions: ActionSet,
  ) {}

  bind({ type }: TableAction): Binding {
    if (type.case === "actionProfileActionSet") return this.bindOneShot(type.value);
    demand(type.case !== "action" && type.case !== undefined, "this table takes a member, a group or an action set");
    this.requireManual();
    const target = (type.case === "actionProfileMemberId" ? this.members : this.groups).get(type.value);
    demand(target, `there is no member or group ${type.value}`);
    const calls = "calls" in target ? target.calls : [target.call];
    demand(calls.length > 0, `group ${type.value} is empty`, status.UNKNOWN);
    target.users++;
    return { calls, release: () => void target.users-- };
  }

  writeMember(change: Change, { memberId, action }: ActionProfileMember): void {
    this.requireManual();
    const member = this.members.get(memberId);
    if (change === Change.DELETE) {
      demand(member, `there is no member ${memberId}`, status.NOT_FOUND);
      demand(member.users + member.weights.size === 0, `member ${memberId} is in use`, status.UNKNOWN);
      this.resize(member, 0);
      this.members.delete(memberId);
      return;
    }
    demand(action, "a member needs an action");
    const call = this.actions.decode(action);
    if (change === Change.INSERT) {
      demand(!member, `member ${memberId} exists`, status.ALREADY_EXISTS);
      this.members.set(memberId, { call, copies: this.copies(call, 1), weights: new Map(), users: 0 });
    } else {
      demand(member, `there is no member ${memberId}`, status.NOT_FOUND);
      Object.assign(member.call, call);
    }
  }

  writeGroup(change: Change, written: ActionProfileGroup): void {
    this.requireManual();
    const { groupId, maxSize } = written;
    let group = this.groups.get(groupId);
    if (change === Change.INSERT) {
      const { maxGroupSize, withSelector } = this.info;
      demand(maxSize >= 0 && (maxGroupSize === 0 || maxSize <= maxGroupSize), "max_size is out of range");
      demand(!group, `group ${groupId} exists`, status.ALREADY_EXISTS);
      demand(withSelector, "a profile with no selector has no groups", status.UNKNOWN);
      group = { written: { ...written, members: [] }, calls: [], users: 0 };
      // As on BMv2, the group stays, empty, if its members are refused.
      this.groups.set(groupId, group);
    }
    demand(group, `there is no group ${groupId}`, status.NOT_FOUND);
    if (change === Change.DELETE) {
      demand(group.users === 0, `group ${groupId} is in use`, status.UNKNOWN);
      this.fill(group, []);
      this.groups.delete(groupId);
    } else {
      demand(maxSize === 0 || maxSize === group.written.maxSize, "a group's max_size cannot change");
      this.fill(group, written.members);
    }
  }

  readMembers(wanted: number): EntityInit[] {
    const actionProfileId = idOf(this.info);
    return pick(this.members, wanted, "member").map(([memberId, { call }]) => ({
      case: "actionProfileMember",
      value: { actionProfileId, memberId, action: this.actions.encode(call) },
    }));
  }

  readGroups(wanted: number): EntityInit[] {
    return pick(this.groups, wanted, "group").map(([, group]) => ({
      case: "actionProfileGroup",
      value: group.written,
    }));
  }

  private bindOneShot({ actionProfileActions: listed }: ActionProfileActionSet): Binding {
    demand(this.members.size + this.groups.size === 0, "one-shot sets cannot be mixed with members");
    demand(listed.length > 0, "an action set cannot be empty", status.UNIMPLEMENTED);
    const weighted = listed.map(({ action, weight }) => {
      demand(action, "an action set lacks an action");
      return { call: this.actions.decode(action), weight };
    });
    this.checkWeights(weighted, 0);
    demand(this.info.withSelector, "a profile with no selector has no groups", status.UNKNOWN);
    const copies = weighted.flatMap(({ call, weight }) => this.copies(call, weight));
    this.oneShots++;
    const release = (): void => {
      for (const { slot } of copies) this.slots.free(slot);
      this.oneShots--;
    };
    return { calls: copies.map(({ call }) => call), release };
  }

  private fill(group: Group, listed: ActionProfileGroup["members"]): void {
    this.checkWeights(listed, group.written.maxSize);
    const weights = new Map<Member, number>();
    for (const { memberId, weight } of listed.toSorted((a, b) => a.memberId - b.memberId)) {
      const member = this.members.get(memberId) ?? refuse(status.NOT_FOUND, `there is no member ${memberId}`);
      demand(!weights.has(member), `member ${memberId} is listed twice`);
      weights.set(member, weight);
    }
    const before = group.written.members.flatMap(({ memberId }) => this.members.get(memberId) ?? []);
    for (const member of before) member.weights.delete(group);
    for (const [member, weight] of weights) {
      member.weights.set(group, weight);
      this.resize(member, Math.max(weight, member.copies.length));
    }
    for (const member of before) this.resize(member, Math.max(1, ...member.weights.values()));

    const copies = [...weights].flatMap(([member, weight]) => member.copies.slice(0, weight));
    group.calls.length = 0;
    for (const { call } of copies.sort((a, b) => a.slot - b.slot)) group.calls.push(call);
    group.written = { ...group.written, members: listed };
  }

  private checkWeights(listed: readonly { weight: number }[], ownLimit: number): void {
    const allPositive = listed.every(({ weight }) => weight > 0);
    demand(allPositive, "a weight must be at least 1");
    const limit = Math.min(ownLimit || this.info.maxGroupSize || MAX_WEIGHT, MAX_WEIGHT);
    const total = listed.reduce((sum, { weight }) => sum + weight, 0);
    demand(total <= limit, `the weights add up to more than ${limit}`, status.RESOURCE_EXHAUSTED);
  }

  private copies(call: Call, count: number): Copy[] {
    return Array.from({ length: count }, () => this.slots.add((slot) => ({ slot, call })));
  }

  private resize(member: Member, count: number): void {
    for (const { slot } of member.copies.splice(count)) this.slots.free(slot);
    member.copies = member.copies.concat(this.copies(member.call, count - member.copies.length));
  }

  private requireManual(): void {
    demand(this.oneShots === 0, "members cannot be mixed with one-shot sets");
  }
}

function pick<T>(items: ReadonlyMap<number, T>, wanted: number, kind: string): [number, T][] {
  if (wanted === 0) return [...items];
  return [[wanted, items.get(wanted) ?? refuse(status.NOT_FOUND, `there is no ${kind} ${wanted}`)]];
}
