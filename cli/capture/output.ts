import { createWriteStream, openSync, statSync, writeFileSync } from "node:fs";
import type { Writable } from "node:stream";
import { finished } from "node:stream/promises";
import { type FleetError, invalid, messageOf } from "../../base/fleet-error.ts";
import type { CapturedFrame } from "../../proto/gen/p4fleet/v1/capture_pb.ts";
import { parseNamedPort } from "../../resources/port.ts";
import { dissect } from "./dissect.ts";
import { PCAP_HEADER, pcapRecord } from "./pcap.ts";

/** While this much waits for a slow reader, frames are left out. Waiting for it instead would stall the tunnel. */
const BACKLOG_BYTES = 16 << 20;

/** Where frames go, as they come. */
export interface Output {
  /** `name` is that of the Endpoint or the replica. It returns false, and writes nothing, if the reader is too far behind. */
  write(frames: readonly CapturedFrame[], name: string): boolean;
  /** Resolves once all has been written, and rejects if that failed. */
  close(): Promise<void>;
}

/** `onBroken` is called when no more can be written. */
type OpenOutput = (onBroken: () => void) => Output;

/**
 * Lines with no `path`, and else a pcap file, which is replaced only when the result is called.
 * A FIFO is opened at once, since that waits for its reader, and no capture should run meanwhile.
 */
export function prepareOutput(path: string | undefined, port: string): OpenOutput {
  if (path === undefined) return () => toLines(port);
  if (path === "-") return pcapToStdout;
  const open = (): number => explained(path, () => openSync(path, "w"));
  const fifo = explained(path, () => statSync(path, { throwIfNoEntry: false }))?.isFIFO() ? open() : undefined;
  return (onBroken) => pcapToFile(path, fifo ?? open(), onBroken);
}

function writeUnlessBehind(stream: Writable, chunk: string | Buffer): boolean {
  if (stream.writableLength > BACKLOG_BYTES) return false;
  stream.write(chunk);
  return true;
}

/** A line for each frame, in local time. */
function toLines(port: string): Output {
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
    write: (frames, name) => writeUnlessBehind(process.stdout, frames.map((each) => lineOf(each, name)).join("")),
    async close() {},
  };
}

const recordsOf = (frames: readonly CapturedFrame[]): Buffer => Buffer.concat(frames.map(pcapRecord));

function pcapToStdout(): Output {
  process.stdout.write(PCAP_HEADER);
  return { write: (frames) => writeUnlessBehind(process.stdout, recordsOf(frames)), async close() {} };
}

function pcapToFile(path: string, fd: number, onBroken: () => void): Output {
  // At once, so that a full disk is refused before the capture is announced.
  explained(path, () => writeFileSync(fd, PCAP_HEADER));
  const stream = createWriteStream(path, { fd }).on("error", onBroken);
  return {
    write: (frames) => writeUnlessBehind(stream, recordsOf(frames)),
    close: () =>
      finished(stream.end()).catch((error: NodeJS.ErrnoException) => {
        // A FIFO's reader has had enough.
        if (error.code !== "EPIPE") throw unwritable(path, error);
      }),
  };
}

const unwritable = (path: string, error: unknown): FleetError =>
  invalid(`cannot write ${path} (${messageOf(error)}); check the path, and the room on its disk`);

function explained<T>(path: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw unwritable(path, error);
  }
}
