import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const TICKS_PER_SECOND = Number(execFileSync("getconf", ["CLK_TCK"]));
const TIMEOUT_MS = 150_000;

/** A process that a bench has started, and what Linux says that it has used. */
export class Child {
  constructor(private readonly child: ChildProcess) {}

  get isAlive(): boolean {
    return this.child.exitCode === null && this.child.signalCode === null;
  }

  get rssMb(): number {
    return this.#status("VmRSS");
  }

  get peakRssMb(): number {
    return this.#status("VmHWM");
  }

  /** User and system time, over all threads. */
  get cpuSeconds(): number {
    const fields = readFileSync(`/proc/${this.child.pid}/stat`, "utf8").split(") ")[1]?.split(" ") ?? [];
    return (Number(fields[11]) + Number(fields[12])) / TICKS_PER_SECOND;
  }

  /** The time for which its first thread has run, which in Node is the event loop's. */
  get mainThreadMs(): number {
    return Number.parseInt(readFileSync(`/proc/${this.child.pid}/schedstat`, "utf8"), 10) / 1e6;
  }

  async stop(signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
    if (this.isAlive && this.child.kill(signal)) await once(this.child, "exit");
  }

  #status(key: string): number {
    const status = readFileSync(`/proc/${this.child.pid}/status`, "utf8");
    return (Number(new RegExp(`${key}:\\s*(\\d+)`).exec(status)?.[1]) * 1024) / 1e6;
  }
}

/** A scratch folder and the processes that run in it. Each one's output goes to a file there. */
export class Site {
  readonly folder = mkdtempSync(join(tmpdir(), "p4fleet-scale-"));
  readonly #children = new Map<string, Child>();

  constructor() {
    process.once("exit", this.#abandon);
  }

  start(name: string, command: string, args: readonly string[]): Child {
    const log = openSync(join(this.folder, `${name}.log`), "a");
    const child = new Child(spawn(command, args, { stdio: ["ignore", log, log] }));
    closeSync(log);
    this.#children.set(name, child);
    return child;
  }

  /** One member with etcd's default durability. Returns its HOST:PORT. */
  async startEtcd(): Promise<{ etcd: Child; address: string }> {
    const [address, peer] = [`127.0.0.1:${await freePort()}`, `http://127.0.0.1:${await freePort()}`];
    const etcd = this.start("etcd", "etcd", [
      `--data-dir=${join(this.folder, "etcd")}`,
      `--listen-client-urls=http://${address}`,
      `--advertise-client-urls=http://${address}`,
      `--listen-peer-urls=${peer}`,
      `--initial-advertise-peer-urls=${peer}`,
      `--initial-cluster=default=${peer}`,
    ]);
    await this.until("etcd to start", async () => (await fetch(`http://${address}/health`)).ok);
    return { etcd, address };
  }

  /** Polls until something is so. A check that throws counts as not yet. */
  async until(what: string, isSo: () => unknown): Promise<void> {
    const check = async (): Promise<unknown> => isSo();
    for (const startMs = performance.now(); !(await check().catch(() => false)); await sleep(50)) {
      if (performance.now() - startMs > TIMEOUT_MS) throw new Error(`gave up waiting for ${what}`);
      for (const [name, child] of this.#children) {
        if (!child.isAlive) throw new Error(`${name} has exited: ${this.logOf(name).slice(-2000)}`);
      }
    }
  }

  logOf(name: string): string {
    return readFileSync(join(this.folder, `${name}.log`), "utf8");
  }

  async close(): Promise<void> {
    await Promise.all([...this.#children.values()].map((child) => child.stop()));
    process.off("exit", this.#abandon);
    this.#abandon();
  }

  readonly #abandon = (): void => {
    for (const child of this.#children.values()) void child.stop();
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 3 });
  };
}

// Without a handler, a signal would skip the "exit" event and leave the children running.
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(1));

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}
