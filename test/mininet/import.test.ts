import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { createClient } from "@connectrpc/connect";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";
import { expect, onTestFinished, test } from "vitest";
import { availableSwitchKinds } from "../../bmv2/lab/local-switch.ts";
import { P4Runtime } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { EXERCISE } from "../cli/import/samples.ts";
import { compiled } from "../input/rig.ts";
import { scratchFolder } from "../support/scratch.ts";
import { inMininet } from "./each-switch.ts";
import { createLabDriver } from "./lab-driver.ts";

async function tablesAt(address) {
  const sessionManager = new Http2SessionManager(`http://${address}`);
  const client = createClient(P4Runtime, createGrpcTransport({ baseUrl: `http://${address}`, sessionManager }));
  const { config } = await client.getForwardingPipelineConfig({ deviceId: 1n }).finally(() => sessionManager.abort());
  return config.p4info.tables.map(({ preamble }) => preamble.alias);
}

/** An ended process has no command line, even before it is reaped. */
const pidRuns = (pid) => existsSync(`/proc/${pid}`) && readFileSync(`/proc/${pid}/cmdline`, "utf8") !== "";

inMininet(availableSwitchKinds().includes("bmv2") ? "bmv2" : "embedded", (kind) => {
  test("an exercise comes up from its folder, and its hosts ping through the rule that the CLI would choose", async () => {
    const folder = scratchFolder(EXERCISE);
    const lab = createLabDriver();
    onTestFinished(() => lab.dispose(), 60_000);
    await lab.run("lab", "up", folder, "--switch", kind, "--run-commands");
    await lab.run("lab", "exec", "h1", "ping", "-c", "1", "-w", "60", "10.0.2.2");
    expect(readFileSync(join(folder, "greeting"), "utf8")).toBe("hello\n");
  });

  test("full-size packets cross Shared targets with an added header, at a priority that has its queue", async () => {
    const edge = { cli_input: "edge.txt", priority_queues_num: 8 };
    const links = [
      ["h1", "s1"],
      ["h2", "s2"],
      ["s1", "s2"],
    ];
    const topology = { assignment_strategy: "l2", links, hosts: { h1: {}, h2: {} }, switches: { s1: edge, s2: edge } };
    const folder = scratchFolder({
      "p4app.json": JSON.stringify({ p4_src: "build/tagging.json", topology }),
      "edge.txt": "table_add by_port push 1 => 2 7\ntable_add by_port pop 2 => 1\n",
      "build/tagging.json": compiled("tagging").json,
      "build/tagging.p4.p4info.txtpb": compiled("tagging").p4info,
    });
    const lab = createLabDriver();
    onTestFinished(() => lab.dispose(), 60_000);
    await lab.run("lab", "up", folder, "--switch", kind, "--shared", "--switch-log", "info");
    const answer = await lab.run(
      "lab",
      "exec",
      "h1",
      "ping",
      "-c",
      "1",
      "-w",
      "60",
      "-M",
      "do",
      "-s",
      "1472",
      "10.0.0.2",
    );
    expect(answer).toContain("1480 bytes from 10.0.0.2");
    expect(await lab.run("trace", "--from", "h1", "--nw-dst", "10.0.0.2")).toMatch(/logs +tagged for port 2\n/);
    const { log } = (await lab.status()).parts.find(({ name }) => name === "switch/s1");
    expect(readFileSync(log, "utf8")).toContain("tagged for port 2");
  });

  test("each switch's NF is served at the project's port, or elsewhere if that is busy, until lab down", async () => {
    const [busy, free] = [createServer().listen(0, "127.0.0.1"), createServer().listen(0, "127.0.0.1")];
    await Promise.all([once(busy, "listening"), once(free, "listening")]);
    onTestFinished(() => void busy.close());
    const [taken, wanted] = [busy, free].map((server) => server.address().port);
    const switches = { s1: { grpc_port: wanted }, s2: { grpc_port: taken, p4_src: "build/guard.json" } };
    const app = { p4_src: "build/pass.json", topology: { links: [["s1", "s2"]], hosts: {}, switches } };
    const folder = scratchFolder({ ...EXERCISE, "p4app.json": JSON.stringify(app) });
    const lab = createLabDriver();
    onTestFinished(() => lab.dispose(), 60_000);
    await once(free.close(), "close");

    const { stdout, stderr } = await lab.attempt("lab", "up", join(folder, "p4app.json"), "--switch", kind, "--shared");
    expect(stdout, stderr).toContain(`s1 serves P4Runtime on 127.0.0.1:${wanted}, as device 1`);
    const forwarders = (await lab.status()).parts.filter(({ name }) => name.startsWith("port-forward/"));
    const [first, second] = forwarders.map(({ address }) => address);
    expect(stderr).toContain(`127.0.0.1:${taken} is in use, so s2 is served on ${second}`);
    expect([await tablesAt(first), await tablesAt(second)]).toEqual([[], ["acl"]]);

    await lab.run("lab", "down");
    for (const { pid } of forwarders) expect(pidRuns(pid)).toBe(false);
  });
});
