import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Logger } from "pino";
import { type Agent, type AgentOptions, startAgent } from "../../agent/agent.ts";
import { type LocalSwitch, type SwitchKind, startLocalSwitch } from "../../bmv2/lab/local-switch.ts";
import { connectTo, type FleetClient } from "../../client/rpc.ts";
import { type Controller, startController } from "../../controller/controller.ts";
import { parseSwitchPort } from "../../resources/port.ts";

export interface LocalFleetOptions {
  readonly kind: SwitchKind;
  /** The switches by name, each with its agent's own options. */
  readonly switches: Readonly<Record<string, Partial<AgentOptions>>>;
  /** Pairs of TARGET:NUMBER. */
  readonly cables: readonly (readonly [string, string])[];
  readonly log: Logger;
  /** Gets each frame that leaves a port with no cable in it. */
  onFrame(port: string, frame: Uint8Array): void;
}

/** A controller, and switches with their agents, joined by function calls. It needs no root. */
export class LocalFleet {
  /** The ends of cables that carry nothing for now, as TARGET:NUMBER. */
  readonly cut = new Set<string>();
  readonly #peers: ReadonlyMap<string, string>;
  readonly #switches = new Map<string, LocalSwitch>();
  readonly #agents = new Map<string, Agent>();
  #controller: Controller | undefined;

  private constructor(
    readonly folder: string,
    private readonly options: LocalFleetOptions,
  ) {
    this.#peers = new Map(
      options.cables.flatMap(([a, b]) => [
        [a, b],
        [b, a],
      ]),
    );
  }

  static async start(options: LocalFleetOptions): Promise<LocalFleet> {
    const fleet = new LocalFleet(await mkdtemp(join(tmpdir(), "p4fleet-")), options);
    const names = Object.keys(options.switches);
    try {
      const started = await Promise.allSettled([
        fleet.startController(),
        ...names.map((name) => fleet.startSwitch(name)),
      ]);
      for (const each of started) if (each.status === "rejected") throw each.reason;
      for (const name of names) await fleet.startAgent(name);
      return fleet;
    } catch (error) {
      await fleet.stop();
      throw error;
    }
  }

  get controller(): Controller {
    if (!this.#controller) throw new Error("the controller has not been started");
    return this.#controller;
  }

  get client(): FleetClient {
    return connectTo(this.controller.admin);
  }

  /** Hands a switch a frame, as a host on TARGET:NUMBER would. */
  send(at: string, frame: Uint8Array): void {
    const { target, port } = parseSwitchPort(at);
    const local = this.#switches.get(target);
    if (local?.alive()) local.inject(port, frame);
  }

  /** A restarted switch or controller keeps its address. */
  async startController(): Promise<void> {
    const port = this.#controller ? Number(new URL(this.#controller.admin.address).port) : 0;
    const dataDir = join(this.folder, "controller");
    this.#controller = await startController({ listen: { host: "127.0.0.1", port }, dataDir, log: this.options.log });
  }

  async startSwitch(name: string): Promise<void> {
    const onTransmit = (port: number, frame: Uint8Array): void => this.#carry(`${name}:${port}`, frame);
    const address = this.#switches.get(name)?.address;
    this.#switches.set(name, await startLocalSwitch(this.options.kind, { address, onTransmit }));
  }

  async startAgent(name: string): Promise<void> {
    const agent = await startAgent({
      name,
      controller: this.controller.agent,
      switch: { address: this.#switches.get(name)?.address ?? "", deviceId: 0n },
      aroundCommit: (commit) => this.#switches.get(name)?.aroundCommit?.(commit) ?? commit(),
      dataDir: join(this.folder, "agents", name),
      log: this.options.log.child({ target: name }),
      ...this.options.switches[name],
    });
    this.#agents.set(name, agent);
  }

  async stopSwitch(name: string): Promise<void> {
    await this.#switches.get(name)?.stop();
  }

  async stopAgent(name: string): Promise<void> {
    await this.#agents.get(name)?.stop();
    this.#agents.delete(name);
  }

  async stop(): Promise<void> {
    await this.#controller?.stop();
    await Promise.all([...this.#agents.keys()].map((name) => this.stopAgent(name)));
    await Promise.all([...this.#switches.keys()].map((name) => this.stopSwitch(name)));
    await rm(this.folder, { recursive: true, force: true });
  }

  #carry(from: string, frame: Uint8Array): void {
    const peer = this.#peers.get(from);
    if (peer === undefined) this.options.onFrame(from, frame);
    else if (!this.cut.has(from) && !this.cut.has(peer)) this.send(peer, frame);
  }
}
