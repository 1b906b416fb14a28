import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { describe, expect, onTestFinished, test } from "vitest";
import { builtinProgram } from "../../../p4/library.ts";
import { connect } from "./rig.ts";

const script = (name) => ["--import", "tsx", fileURLToPath(new URL(name, import.meta.url))];
const SWITCH = script("run-switch.ts");
const hasNamespaces = process.getuid?.() === 0 && spawnSync("unshare", ["--net", "ip", "link"]).status === 0;

const run = (...args) => spawnSync(process.execPath, [...SWITCH, ...args], { encoding: "utf8" });

describe("p4fleet switch", () => {
  test.each(["SIGINT", "SIGTERM"])("serves P4Runtime for its device id until %s", async (signal) => {
    const flags = ["--no-p4", "--device-id", "3", "--", "--grpc-server-addr", "127.0.0.1:0", "--cpu-port", "510"];
    const child = spawn(process.execPath, [...SWITCH, ...flags]);
    onTestFinished(() => void child.kill("SIGKILL"));
    const [line] = await once(createInterface(child.stderr), "line");
    const client = connect(JSON.parse(line).address, 3n);
    onTestFinished(client.close);
    await client.openStream().next();
    expect(await client.push(builtinProgram("builtin:wire"))).toBe("OK");
    child.kill(signal);
    expect(await once(child, "exit")).toEqual([0, null]);
  });

  test.each([
    [["-i", "eth0"], 2, /Write it as in 1@veth0/],
    [["basic.json"], 2, /push basic.json over P4Runtime/],
    [["--", "--grpc-server-addr", "9559"], 1, /write it as HOST:PORT/],
  ])("explains what is wrong with %j", (args, status, reason) => {
    expect(run(...args)).toMatchObject({ status, stderr: expect.stringMatching(reason) });
  });

  test.runIf(process.platform === "linux")("names an interface that does not exist", () => {
    expect(run("-i", "1@no-such-one").stderr).toMatch(/there is no interface no-such-one/);
  });

  test.runIf(hasNamespaces)("carries plain, tagged and full-size frames between interfaces (needs root)", () => {
    const output = execFileSync("unshare", ["--net", process.execPath, ...script("across-veths.ts")], {
      timeout: 50_000,
    });
    const { sent, received } = JSON.parse(output.toString());
    expect(received).toEqual(sent);
  });
});
