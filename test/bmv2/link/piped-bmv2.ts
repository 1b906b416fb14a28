import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, openSync, readdirSync, readFileSync, rmSync, writeFileSync, writeSync } from "node:fs";
import { type AddressInfo, createServer, Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { connect } from "../switch/rig.ts";

/** Frames in flight: fewer than one of BMv2's egress queues holds, so that none is lost. */
const WINDOW = 60;
const PCAP_HEADER = Buffer.from("d4c3b2a1020004000000000000000000ffff000001000000", "hex");
const RECORD_HEADER_BYTES = 16;
const STALL_MS = 60_000;

async function freeAddress(): Promise<string> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return `127.0.0.1:${port}`;
}

/**
 * BMv2 with pipes for ports: frames go in at port 1 and are counted out of port 2. Pipes cost the
 * switch less than interfaces or gRPC do, so they hide the least of what a pipeline costs. `runner` is a command to run it under.
 */
export async function startPipedBmv2(runner: string[] = []) {
  const folder = mkdtempSync(join(tmpdir(), "p4fleet-pass-"));
  const pipe = (name: string): number => {
    execFileSync("mkfifo", [join(folder, name)]);
    return openSync(join(folder, name), "r+");
  };
  const input = pipe("one_in.pcap");
  const output = new Socket({ fd: pipe("two_out.pcap"), writable: false });
  writeSync(input, PCAP_HEADER);
  writeFileSync(join(folder, "two_in.pcap"), PCAP_HEADER);
  const address = await freeAddress();
  const flags = ["--no-p4", "--use-files", "0", "-i", "1@one", "-i", "2@two"];
  const [command, ...args] = [...runner, "simple_switch_grpc", ...flags, "--", "--cpu-port", "510"];
  const child = spawn(command, [...args, "--grpc-server-addr", address], { cwd: folder, stdio: "ignore" });
  const client = connect(address);
  await client.ready();
  client.close();
  let unreadBytes = PCAP_HEADER.length;

  const cpuUs = (): number =>
    readdirSync(`/proc/${child.pid}/task`)
      .map((task) => Number.parseInt(readFileSync(`/proc/${child.pid}/task/${task}/schedstat`, "utf8"), 10) / 1000)
      .reduce((sum, each) => sum + each);

  return {
    address,
    folder,
    pid: child.pid,
    /** Sends a frame `count` times, and waits until it has left as often, at a length of `leftBytes`. */
    async pump(frame: Buffer, leftBytes: number, count: number) {
      const record = Buffer.concat([Buffer.alloc(RECORD_HEADER_BYTES), frame]);
      for (const at of [8, 12]) record.writeUInt32LE(frame.length, at);
      const records = Buffer.concat(Array(WINDOW).fill(record));
      const each = RECORD_HEADER_BYTES + leftBytes;
      const [startMs, startUs] = [performance.now(), cpuUs()];
      unreadBytes += count * each;
      let sent = 0;
      await new Promise<void>((resolve, reject) => {
        const stalled = setTimeout(() => reject(new Error("frames were lost")), STALL_MS);
        const topUp = (chunk?: Buffer): void => {
          stalled.refresh();
          unreadBytes -= chunk?.length ?? 0;
          const more = Math.min(count, count - Math.ceil(unreadBytes / each) + WINDOW) - sent;
          if (more > 0) sent += writeSync(input, records, 0, more * record.length) / record.length;
          if (unreadBytes > 0) return;
          clearTimeout(stalled);
          output.off("data", topUp);
          resolve();
        };
        output.on("data", topUp);
        topUp();
      });
      return { perSecond: (1000 * count) / (performance.now() - startMs), cpuUs: (cpuUs() - startUs) / count };
    },
    async stop() {
      child.kill("SIGKILL");
      await once(child, "exit");
      output.destroy();
      rmSync(folder, { recursive: true });
    },
  };
}
