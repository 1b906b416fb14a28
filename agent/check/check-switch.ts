/*
 * `p4fleet agent --check`: tries a switch as its agent would meet it. It calls only Capabilities, GetForwardingPipelineConfig
 * and Read, and makes one bid that displaces no client. It needs no controller and no data folder.
 */
import type { DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { type ServiceError, status } from "@grpc/grpc-js";
import { FleetError } from "../../base/fleet-error.ts";
import type { Method } from "../../base/grpc-method.ts";
import type { Driver } from "../../drivers/driver.ts";
import {
  type ForwardingPipelineConfig,
  P4Runtime,
  GetForwardingPipelineConfigRequest_ResponseType as ResponseType,
} from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { AgentOptions } from "../options.ts";
import { call, failureOf, openChannel, Refused } from "../p4runtime/channel.ts";
import type { EntityQuery } from "../p4runtime/session.ts";
import { checkArbitration } from "./arbitration.ts";
import { type Finding, finding } from "./findings.ts";
import { checkReads } from "./reads.ts";

const ANSWER_TIMEOUT_MS = 10_000;
const READ_TIMEOUT_MS = 60_000;
/** The ids that BMv2's, bf_switchd's and Stratum's own examples use. */
const USUAL_DEVICE_IDS = [0n, 1n];

/** Makes a call that changes nothing. It rejects with `Refused`, or with another FleetError if there was no answer. */
type Ask = <I extends DescMessage, O extends DescMessage>(
  method: Method<I, O>,
  request: MessageInitShape<I>,
  timeoutMs?: number,
) => Promise<MessageShape<O>[]>;

export async function checkSwitch(target: AgentOptions["switch"], driver: Driver): Promise<Finding[]> {
  const { address, deviceId, electionId = 1n, tls } = target;
  const channel = openChannel(address, tls);
  const { signal } = new AbortController();
  const ask: Ask = (method, request, timeoutMs = ANSWER_TIMEOUT_MS) =>
    call(channel, method, request, { timeoutMs, signal }).catch((error: ServiceError) => {
      throw failureOf(address, method.name, error);
    });

  const findings: Finding[] = [];
  try {
    const version = await checkVersion(ask, deviceId);
    findings.push(
      finding("connection", "ok", tls ? `TLS${tls.cert ? ", with a client certificate" : ""}` : "no TLS"),
      version,
    );
    findings.push(await checkArbitration(channel, deviceId, electionId, ANSWER_TIMEOUT_MS));

    const pipeline = await pipelineOf(ask, deviceId);
    if (pipeline instanceof Refused || !pipeline?.p4info) {
      // A Read would crash a BMv2 that has verified a pipeline and committed none.
      return [
        ...findings,
        ...(await withoutPipeline(ask, deviceId, pipeline instanceof Refused ? pipeline : undefined)),
      ];
    }
    findings.push(finding("device id", "ok", `device ${deviceId} has a pipeline`), describePipeline(pipeline, driver));
    const count = async (query: EntityQuery): Promise<number> => {
      const responses = await ask(P4Runtime.method.read, { deviceId, entities: [query] }, READ_TIMEOUT_MS);
      return responses.reduce((sum, { entities }) => sum + entities.length, 0);
    };
    const isNeverRead = (kind: string | undefined): boolean =>
      kind === "registerEntry"
        ? driver.registers !== "p4runtime"
        : (driver.dialect?.cannotRead ?? []).some((each) => each === kind);
    for await (const each of checkReads(pipeline.p4info, count, isNeverRead)) findings.push(each);
    return findings;
  } catch (error) {
    if (!(error instanceof FleetError)) throw error;
    const remedy = findings.length > 0 ? "see the switch's log" : "check that it runs, and --switch and its TLS flags";
    return [...findings, finding("connection", "failed", `${error.message}; ${remedy}`)];
  } finally {
    channel.close();
  }
}

function refusalIn(error: unknown): Refused {
  if (error instanceof Refused) return error;
  throw error;
}

async function checkVersion(ask: Ask, deviceId: bigint): Promise<Finding> {
  const answer = await ask(P4Runtime.method.capabilities, { deviceId }).catch(refusalIn);
  if (!(answer instanceof Refused))
    return finding("version", "ok", `P4Runtime ${answer[0]?.p4runtimeApiVersion || "of no stated version"}`);
  return answer.status === status.UNIMPLEMENTED
    ? finding("version", "ok", "not stated: it lacks Capabilities, which came with P4Runtime 1.1")
    : finding("version", "warning", answer.reason);
}

/** Servers say that they have no pipeline with FAILED_PRECONDITION, or with an empty answer. */
async function pipelineOf(ask: Ask, deviceId: bigint): Promise<ForwardingPipelineConfig | Refused | undefined> {
  const request = { deviceId, responseType: ResponseType.P4INFO_AND_COOKIE };
  const answer = await ask(P4Runtime.method.getForwardingPipelineConfig, request, READ_TIMEOUT_MS).catch(refusalIn);
  if (!(answer instanceof Refused)) return answer[0]?.config;
  return answer.status === status.FAILED_PRECONDITION ? undefined : answer;
}

/** PI and Stratum answer for a device that does not exist as for one with no pipeline, so only a pipeline proves an id. */
async function withoutPipeline(ask: Ask, deviceId: bigint, refusal: Refused | undefined): Promise<Finding[]> {
  let hint = "";
  for (const id of USUAL_DEVICE_IDS.filter((each) => each !== deviceId)) {
    const other = await pipelineOf(ask, id);
    if (other instanceof Refused ? false : other?.p4info)
      hint = `; device ${id} has a pipeline, so try --device-id ${id}`;
    else if (refusal && !(other instanceof Refused)) hint ||= `; try --device-id ${id}`;
  }
  const skipped = finding(
    "read",
    "skipped",
    "only a switch with a pipeline can be read; check again once it runs an NF",
  );
  if (!refusal) {
    const doubt = `device ${deviceId} has no pipeline, which BMv2, Stratum and bf_switchd also say of a wrong id${hint}`;
    return [finding("device id", hint ? "warning" : "ok", doubt), finding("pipeline", "ok", "none"), skipped];
  }
  return refusal.status === status.NOT_FOUND
    ? [finding("device id", "failed", `the switch has no device ${deviceId}${hint || "; check --device-id"}`)]
    : [finding("pipeline", "failed", `the switch does not show it: ${refusal.reason}${hint}`)];
}

function describePipeline({ p4info, cookie }: ForwardingPipelineConfig, driver: Driver): Finding {
  const { name, arch } = p4info?.pkgInfo ?? {};
  const facts = [
    name,
    arch && `arch ${arch}`,
    `tables: ${p4info?.tables.length}`,
    `cookie 0x${(cookie?.cookie ?? 0n).toString(16)}`,
  ];
  const summary = facts.filter(Boolean).join(", ");
  return /^t\d?na$/.test(arch ?? "") && driver.arch === "v1model"
    ? finding("pipeline", "warning", `${summary}; that is a Tofino's, so give --driver stratum or bf-switchd`)
    : finding("pipeline", "ok", `${summary}; an agent that did not push it needs --overwrite`);
}
