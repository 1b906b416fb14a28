import type { Bmv2Json } from "../../json/schema.ts";
import type { FabricFields } from "../fabric-fields.ts";
import { merge } from "../merge.ts";
import { constant, equal, field, named, set } from "../syntax.ts";
import { addCommands, type Entrances } from "./commands.ts";
import { ARRIVAL_TIME, addEgressClock, addGate, markDirtyPages, type timesIn } from "./gate.ts";
import {
  addState,
  type ChannelOptions,
  COMMAND,
  FROM_WIRE,
  MARK,
  MARK_BYTES,
  Mark,
  openDraft,
  RECIRCULATED,
  RECORDS,
  RESUBMITTED,
  readGate,
  type Stateful,
  standard,
} from "./parts.ts";
import { CHANNEL_SLOT } from "./protocol.ts";

/** Adds the channel to a linked pipeline, where it is one more resident, in a slot of its own. */
export interface LinkedChannel {
  /** Wraps an adapted resident that is yet to be merged, and returns its new first parser state. */
  wrap(resident: Bmv2Json, nf: Stateful, how: Wrapping): string;
  /** Merges the channel into the pipeline, after all of the residents. */
  close(linked: Bmv2Json): Entrances;
}

interface Wrapping {
  readonly start: string;
  readonly times: ReturnType<typeof timesIn>;
  /** Whether the resident resubmits or recirculates. */
  readonly makesOwnCopies: boolean;
}

export function openLinkedChannel(options: ChannelOptions, fields: FabricFields, listId: number): LinkedChannel {
  const [shim] = fields.shim_port;
  const draft = openDraft(options, shim, listId, [standard(ARRIVAL_TIME), fields.arrival_bytes]);
  const diverted = addState(draft.json, "diverted", [set(fields.running, constant(CHANNEL_SLOT))], null);
  const nfs: Stateful[] = [];
  return {
    wrap(resident, nf, { start, times, makesOwnCopies }) {
      const { slot } = nf;
      nfs.push(nf);
      markDirtyPages(resident, nf);
      const [ingress, egress] = [named(resident.pipelines, "ingress"), named(resident.pipelines, "egress")];
      const isOwnCopy = makesOwnCopies ? equal(fields.own_copy, 1) : undefined;
      // The glue adds the offset to the resident's own copy of the time of arrival.
      const clock = times.ingress ? [readGate(slot, "clock")] : [];
      ingress.init_table = addGate(draft, slot, ingress.init_table, isOwnCopy, clock);
      egress.init_table = addEgressClock(draft, slot, times.egress, egress.init_table);
      // An ingress clone is parsed with stale metadata, but no packet ends its life with both of these values.
      const key = [
        [standard("instance_type"), 4],
        [MARK, MARK_BYTES],
      ] as const;
      return addState(draft.json, `start ${slot}`, [], start, key, [[[RESUBMITTED, Mark.DIVERTED], diverted]]);
    },
    close(linked) {
      const entrances = addCommands(draft, nfs, shim);
      // The fabric checks every shim from the wire against `arrivals`, where none has this slot. It believes its own.
      const vouch = [
        set(standard("instance_type"), constant(RECIRCULATED)),
        set(fields.arrival_bytes, field(standard("packet_length"))),
      ];
      const fromAgent = addState(draft.json, "from the agent", vouch, entrances.parser);
      const key = [
        [standard("ingress_port"), 2],
        [standard("instance_type"), 4],
      ] as const;
      const parser = addState(draft.json, "channel", [], entrances.parser, key, [
        [[options.cpuPort, FROM_WIRE], fromAgent],
      ]);
      const { order } = named(linked.deparsers, "deparser");
      order.splice(order.indexOf(shim) + 1, 0, COMMAND, RECORDS);
      merge(linked, draft.json);
      return { ...entrances, parser };
    },
  };
}
