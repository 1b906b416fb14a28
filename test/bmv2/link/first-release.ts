import { clone } from "@bufbuild/protobuf";
import { parseBmv2Json } from "../../../bmv2/json/parse.ts";
import { constant } from "../../../bmv2/link/syntax.ts";
import type { Program } from "../../../p4/program.ts";
import { P4InfoSchema } from "../../../proto/gen/p4/config/v1/p4info_pb.ts";

/** A linked pipeline whose fabric takes the entries of release 551445d: its actions have no `max_bytes`. */
export function asFirstRelease(linked: Program): Program {
  const [p4info, json] = [clone(P4InfoSchema, linked.p4info), parseBmv2Json(linked.deviceConfig)];
  for (const action of p4info.actions) action.params = action.params.filter(({ name }) => name !== "max_bytes");
  for (const { runtime_data, primitives } of json.actions) {
    if (runtime_data.at(-1)?.name !== "max_bytes") continue;
    runtime_data.pop();
    for (const { parameters } of primitives) {
      if (parameters[1]?.type === "runtime_data" && parameters[1].value === runtime_data.length)
        parameters[1] = constant(0xffff);
    }
  }
  return { p4info, deviceConfig: Buffer.from(JSON.stringify(json)) };
}
