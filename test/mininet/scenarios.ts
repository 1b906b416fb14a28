import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { packagePath } from "../../base/package-path.ts";
import type { SwitchKind } from "../../bmv2/lab/local-switch.ts";
import type { PacketFlags } from "../../cli/trace/packet.ts";
import type { Inspection } from "../../controller/server/api/inspect.ts";
import type { LiveEntry } from "../../p4/entries/live-state.ts";
import type { Link } from "../../resources/link.ts";
import type { NetworkFunction } from "../../resources/network-function.ts";
import { createLabDriver, type LabDriver, type Running } from "./lab-driver.ts";
import { tracedWay } from "./traced-way.ts";
import { tracesOf } from "./traces.ts";

const CHAIN = packagePath("examples", "lab", "chain.yaml");
const WEB_SPLIT = packagePath("examples", "lab", "web-split.yaml");
const PEER = [process.execPath, packagePath("test", "mininet", "tcp-peer.mjs")];
const H2 = "10.0.0.2";
const [TELNET, WEB, OTHER] = ["23", "80", "5001"];
const BY_WIRE = ["firewall", "s1-s2", "wire", "delivered to h2"];
const BYTES = 200_000;
const PATIENT = ["--timeout", "2m"];
const EVENTUALLY = { timeout: 90_000, interval: 100 };

/** The tests share one lab, and each leaves it running chain.yaml. */
export function labScenarios(kind: SwitchKind): void {
  let lab: LabDriver;
  let server: Running;

  const apply = (file: string) => lab.run("apply", "-f", file, "--wait", ...PATIENT);
  const on = (host: string, ...command: string[]) => ["lab", "exec", host, ...command];
  /** One full-size packet there and back, unfragmented. */
  const ping = () => lab.run(...on("h1", "ping", "-c", "1", "-i", "0.2", "-w", "90", "-M", "do", "-s", "1472", H2));
  const echo = (port: string) => lab.run(...on("h1", "timeout", "90", ...PEER, "send", H2, port, `${BYTES}`));
  const live = async (name: string): Promise<Inspection> => JSON.parse(await lab.run("counters", name, "-o", "json"));
  const wayOut = (flags: PacketFlags = {}) => tracedWay(lab, "h1", { nwDst: H2, ...flags });
  const wayBack = (flags: PacketFlags = {}) => tracedWay(lab, "h2", { nwSrc: H2, ...flags });
  const linksDown = async () =>
    (await lab.items<Link>("get", "links")).flatMap(({ metadata, status }) =>
      status.phase === "Up" ? [] : metadata.name,
    );

  /** What a builtin:wire has seen in its less busy direction. */
  async function bytesThrough(nf: string): Promise<number> {
    const { counters = [] } = await live(nf);
    return Math.min(...[1, 2].map((port) => counters.find(({ index }) => index === port)?.bytes ?? 0));
  }

  async function start(): Promise<void> {
    expect(await lab.run("lab", "up", "--switch", kind)).toContain(kind === "bmv2" ? "BMv2" : "the embedded switch");
    server = lab.start(...on("h2", ...PEER, "serve", TELNET, WEB, OTHER));
    await apply(CHAIN);
    while (!server.stdout().includes("listening")) {
      expect(await Promise.race([server.ended, new Promise((resolve) => setTimeout(resolve, 20))])).toBeUndefined();
    }
  }

  beforeAll(async () => {
    lab = createLabDriver();
    await start();
  }, 300_000);
  afterAll(() => lab.dispose());

  test("ping and full-size TCP cross two NFs on different switches, with no manual step", async () => {
    await ping();
    await echo(OTHER);

    const nfs = await lab.items<NetworkFunction>("get", "nf");
    expect(nfs.map(({ status }) => status.placement?.target)).toEqual(["s1", "s2"]);
    expect(await bytesThrough("wire")).toBeGreaterThan(BYTES);
    await expect.poll(() => wayOut({ length: "1514" }), EVENTUALLY).toEqual(BY_WIRE);
    await expect
      .poll(() => wayBack({ tpSrc: OTHER }), EVENTUALLY)
      .toEqual(["wire", "s1-s2", "firewall", "delivered to h1"]);
  });

  test("a denied port stays closed", async () => {
    const client = lab.start(...on("h1", "timeout", "90", ...PEER, "send", H2, TELNET, "1"));
    onTestFinished(() => void client.child.kill());
    const denied = async () =>
      (await lab.items<LiveEntry>("entries", "firewall")).find(({ priority }) => priority)?.packets;

    // The second SYN shows that the first got no answer.
    await expect.poll(denied, EVENTUALLY).toBeGreaterThan(1);
    expect(client.child.exitCode).toBeNull();
    expect(server.stdout().split("\n")).not.toContain(TELNET);
    expect(await wayOut({ tpDst: TELNET })).toEqual([
      "firewall",
      "dropped at firewall: an entry of table acl ran deny",
    ]);
  });

  test("web traffic takes one NF, and the rest another", async () => {
    await apply(WEB_SPLIT);
    onTestFinished(async () => void (await lab.run("delete", "-f", WEB_SPLIT, ...PATIENT)));
    const before = await bytesThrough("wire");

    await echo(OTHER);
    const [wire, web] = await Promise.all([bytesThrough("wire"), live("web")]);
    expect(wire - before).toBeGreaterThan(BYTES);
    expect(web.counters?.filter(({ packets }) => packets > 0)).toEqual([]);

    await echo(WEB);
    const [wireAfter, webAfter] = await Promise.all([bytesThrough("wire"), bytesThrough("web")]);
    expect(webAfter).toBeGreaterThan(BYTES);
    // ARP, and the last of the first connection, may still take the wire.
    expect(wireAfter - wire).toBeLessThan(BYTES / 2);
    await expect
      .poll(() => wayOut({ tpDst: WEB }), EVENTUALLY)
      .toEqual(["firewall", "s1-s3", "web", "s2-s3", "delivered to h2"]);
    await expect.poll(() => wayOut({ tpDst: OTHER }), EVENTUALLY).toEqual(BY_WIRE);
  });

  test("a restarted switch carries the traffic of a cut link", async () => {
    await lab.run("lab", "kill", "s3");
    await expect.poll(linksDown, EVENTUALLY).toEqual(["s1-s3", "s2-s3"]);
    await lab.run("lab", "restart", "s3");
    await lab.run("lab", "cut", "s1", "s2");
    await expect.poll(linksDown, EVENTUALLY).toEqual(["s1-s2"]);
    await ping();
    await expect.poll(wayOut, EVENTUALLY).toEqual(["firewall", "s1-s3", "s2-s3", "wire", "delivered to h2"]);

    await lab.run("lab", "restore", "s2", "s1");
    await expect.poll(linksDown, EVENTUALLY).toEqual([]);
  });

  test("a host's cut link shows in its Endpoint and in a trace, until it is mended", async () => {
    await lab.run("lab", "cut", "h1", "s1");
    await expect.poll(wayOut, EVENTUALLY).toEqual([expect.stringContaining("has no carrier")]);
    const { stdout } = await lab.attempt("describe", "endpoint", "h1");
    expect(stdout).toContain("NoCarrier");
    await lab.run("lab", "restore", "h1", "s1");
    await lab.run("wait", "endpoint/h1", ...PATIENT);
    await ping();
  });

  test("deleting an NF stops the traffic", async () => {
    await ping();
    await lab.run("delete", "nf", "wire", ...PATIENT);
    onTestFinished(async () => void (await apply(CHAIN)));
    const dropped = async () => (await live("flowrule/firewall-to-wire")).traffic?.droppedPackets ?? 0;
    const before = await dropped();

    const { stdout } = await lab.attempt(...on("h1", "ping", "-c", "5", "-i", "0.05", "-W", "1", H2));
    expect(stdout).toContain(" 0 received");
    await expect.poll(dropped, EVENTUALLY).toBeGreaterThan(before);
    expect((await wayOut()).at(-1)).toMatch(/^dropped at s1: FlowRule firewall-to-wire .*no NF called wire/);
  });

  test("the lab starts again after it was killed, and leaves nothing of the last one", async () => {
    const [status, oldServer] = [await lab.status(), server];
    const traces = tracesOf(status);
    for (const { name, pid } of status.parts) {
      if (pid && ["controller", "switch/s1", "agent/s2"].includes(name)) process.kill(pid, "SIGKILL");
    }
    await expect.poll(async () => (await lab.status()).whole, EVENTUALLY).toBe(false);

    await start();
    await ping();
    await expect.poll(wayOut, EVENTUALLY).toEqual(BY_WIRE);
    expect(traces()).toEqual([]);
    expect((await oldServer.ended).status).not.toBe(0);
  });
}
