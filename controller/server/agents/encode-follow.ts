import { create, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { cached } from "../../../base/cached.ts";
import { AssignmentSchema, FollowResponseSchema } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";

type Assignment = MessageInitShape<typeof AssignmentSchema>;
type ItemOf<Field extends "rules" | "arrivals"> = NonNullable<Assignment[Field]>[number];

const encode = (assignment: Assignment): Uint8Array => toBinary(AssignmentSchema, create(AssignmentSchema, assignment));
const encodeRule = cached((rule: ItemOf<"rules">) => encode({ rules: [rule] }));
const encodeArrival = cached((arrival: ItemOf<"arrivals">) => encode({ arrivals: [arrival] }));

/**
 * Encodes a message for an agent. An Assignment shares most of its rules and arrivals with the one before, and protobuf
 * messages merge when they are joined, so each of those is encoded only once.
 */
export function encodeFollow(response: MessageInitShape<typeof FollowResponseSchema>): Uint8Array {
  const { message } = response;
  const assignment: Assignment = message?.case === "assignment" ? message.value : {};
  const { rules = [], arrivals = [] } = assignment;
  if (rules.length + arrivals.length === 0)
    return toBinary(FollowResponseSchema, create(FollowResponseSchema, response));
  const parts = [
    encode({ ...assignment, rules: [], arrivals: [] }),
    ...rules.map(encodeRule),
    ...arrivals.map(encodeArrival),
  ];
  return new BinaryWriter()
    .tag(FollowResponseSchema.field.assignment.number, WireType.LengthDelimited)
    .bytes(Buffer.concat(parts))
    .raw(toBinary(FollowResponseSchema, create(FollowResponseSchema, { ...response, message: { case: undefined } })))
    .finish();
}
