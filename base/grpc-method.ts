import {
  create,
  type DescMessage,
  type DescMethod,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import type { MethodDefinition } from "@grpc/grpc-js";

/** A generated method of any streaming kind. */
export type Method<I extends DescMessage, O extends DescMessage> = Omit<DescMethod, "input" | "output"> & {
  input: I;
  output: O;
};

/** Describes a generated method to grpc-js, for a client or a server: messages go out as plain objects. */
export function grpcMethod<I extends DescMessage, O extends DescMessage>(
  method: Method<I, O>,
): Omit<MethodDefinition<MessageShape<I>, MessageShape<O>>, "requestSerialize" | "responseSerialize"> & {
  requestSerialize(request: MessageInitShape<I>): Buffer;
  responseSerialize(response: MessageInitShape<O>): Buffer;
} {
  return {
    path: `/${method.parent.typeName}/${method.name}`,
    requestStream: method.methodKind === "bidi_streaming" || method.methodKind === "client_streaming",
    responseStream: method.methodKind === "bidi_streaming" || method.methodKind === "server_streaming",
    requestSerialize: (request) => serialize(method.input, request),
    requestDeserialize: (bytes) => fromBinary(method.input, bytes),
    responseSerialize: (response) => serialize(method.output, response),
    responseDeserialize: (bytes) => fromBinary(method.output, bytes),
  };
}

function serialize<T extends DescMessage>(schema: T, message: MessageInitShape<T>): Buffer {
  const bytes = toBinary(schema, create(schema, message));
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}
