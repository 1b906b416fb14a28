import { create } from "@bufbuild/protobuf";
import { paddedMetadata, withFieldsIn, withResetSpelledOut } from "../../drivers/dialect.ts";
import type { Driver } from "../../drivers/driver.ts";
import { beyondLimits, groupSizeOf } from "../../drivers/limits.ts";
import { withFields } from "../../p4/entries/rewrite.ts";
import type { P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { type Entity, PacketOutSchema, Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Outgoing } from "./stream.ts";
import type { Update } from "./write.ts";

/** Puts all that is sent to a switch into its dialect. The rest of the agent knows only the specification's forms. */
export interface Translator {
  /** Or why the update must not be sent: some of what a server lacks makes it crash. */
  update(update: Update): Update | string;
  query(query: Entity): Entity;
  message(message: Outgoing): Outgoing;
}

/** For the pipeline that has this P4Info. Undefined if the driver has no dialect. */
export function translatorFor(driver: Driver | undefined, p4info: P4Info | undefined): Translator | undefined {
  if (!driver?.dialect || !p4info) return undefined;
  const { dialect, limits } = driver;
  const sized = (subject: Entity): Entity =>
    subject.entity.case === "actionProfileGroup"
      ? withFields(subject, { maxSize: groupSizeOf(limits, p4info, subject.entity.value) })
      : subject;
  return {
    update({ type, entity }) {
      const unsupported = type === Update_Type.DELETE ? undefined : beyondLimits(limits, p4info, entity);
      if (unsupported) return `it ${unsupported.why}; ${unsupported.remedy}`;
      return { type, entity: withFieldsIn(dialect, p4info, withResetSpelledOut(dialect, sized(entity))) };
    },
    query: (query) => withFieldsIn(dialect, p4info, query),
    message(message) {
      if (message?.case !== "packet") return message;
      const packet = create(PacketOutSchema, message.value);
      return { case: "packet", value: { ...packet, metadata: paddedMetadata(dialect, p4info, packet.metadata) } };
    },
  };
}
