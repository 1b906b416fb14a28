import { closeSync, openSync, writeFileSync } from "node:fs";
import { invalid, messageOf } from "../../base/fleet-error.ts";
import type { CapturedFrame } from "../../proto/gen/p4fleet/v1/capture_pb.ts";
import { parseNamedPort } from "../../resources/port.ts";
import { dissect } from "./dissect.ts";
import { PCAP_HEADER, pcapRecord } from "./pcap.ts";

/** Where frames go. Each write is done when it returns, so a reader sees frames as they come. */
export interface Output {
  /** `name` is that of the Endpoint or the replica. */
  write(frames: readonly CapturedFrame[], name: string): void;
  close(): void;
}

/** A line for each frame, in local time. */
export function toLines(port: string): Output {
  const { port: ofFunction } = parseNamedPort(port);
  function lineOf({ frame, timeUs, inbound }: CapturedFrame, name: string): string {
    const clock = new Date(Number(timeUs / 1000n)).toTimeString().slice(0, 8);
    const time = `${clock}.${String(timeUs % 1_000_000n).padStart(6, "0")}`;
    const place = `${inbound ? "to  " : "from"} ${ofFunction === undefined ? name : `${name}:${ofFunction}`}`;
    const { source, destination, protocol, detail } = dissect(frame);
    const what = detail ? `${protocol} ${detail}` : protocol;
    return `${time} ${place}  ${source} > ${destination}  ${what}, ${frame.length} bytes\n`;
  }
  return {
    write: (frames, name) => process.stdout.write(frames.map((each) => lineOf(each, name)).join("")),
    close() {},
  };
}

/** A pcap file, or with `-` the standard output. */
export function toPcap(path: string): Output {
  const file = path === "-" ? undefined : explained(path, () => openSync(path, "w"));
  const put = (bytes: Buffer): unknown =>
    file === undefined ? process.stdout.write(bytes) : explained(path, () => writeFileSync(file, bytes));
  put(PCAP_HEADER);
  return {
    write: (frames) => put(Buffer.concat(frames.map(pcapRecord))),
    close: () => file === undefined || closeSync(file),
  };
}

function explained<T>(path: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw invalid(`cannot write ${path} (${messageOf(error)}); check the path, and the room on its disk`);
  }
}
