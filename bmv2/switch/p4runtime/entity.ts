import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Entity, EntitySchema } from "../../../proto/gen/p4/v1/p4runtime_pb.ts";

/** An entity as a read gives it. */
export type EntityInit = NonNullable<Exclude<MessageInitShape<typeof EntitySchema>, Entity>["entity"]>;
