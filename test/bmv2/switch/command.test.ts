import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { startLocalSwitch } from "../../../bmv2/lab/local-switch.ts";
import { runSwitch } from "../../../cli/commands/switch.ts";
import { builtinProgram } from "../../../p4/builtins.ts";
import { connect } from "./rig.ts";

const script = (name) => ["--import", "tsx", fileURLToPath(new URL(name, import.meta.url))];
const SWITCH = script("run-switch.ts");
const hasNamespaces = process.getuid?.() === 0 && spawnSync("unshare", ["--net", "ip", "link"]).status === 0;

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
    ["-i eth0", /Write it as in 1@veth0/],
    ["-i 1@a -i 1@b", /Port 1 is a already/],
    ["basic.json", /push basic.json over P4Runtime/],
    ["-- --cpu-port 0", /0 is not a number from 1 to 511/],
    ["--thrift-port 9090", /unknown option '--thrift-port'/],
  ])("explains its usage when given %s", async (args, reason) => {
    const write = vi.spyOn(process.stderr, "write").mockReturnValue(true);
    onTestFinished(() => {
      write.mockRestore();
      process.exitCode = undefined;
    });
    await runSwitch(args.split(" "));
    expect([process.exitCode, write.mock.calls.join("")]).toEqual([2, expect.stringMatching(reason)]);
  });

  test.each([
    ["-- --grpc-server-addr 9559", /write it as HOST:PORT/],
    ["-i 510@a -- --cpu-port 510", /both the CPU port and a/],
    ["-- --grpc-server-ssl", /needs --grpc-server-cert/],
    ["-i 1@no-such-one", /there is no interface no-such-one|need 64-bit Linux|need the optional package/],
  ])("refuses to start with %s", async (args, reason) => {
    await expect(runSwitch(args.split(" "))).rejects.toThrow(reason);
  });

  test("says so when its address is taken", async () => {
    const other = await startLocalSwitch("embedded", { onTransmit() {} });
    onTestFinished(other.stop);
    await expect(runSwitch(["--grpc-server-addr", other.address])).rejects.toThrow(/cannot listen on .*EADDRINUSE/);
  });

  test.runIf(hasNamespaces)("carries plain, tagged and full-size frames between interfaces (needs root)", () => {
    const output = execFileSync("unshare", ["--net", process.execPath, ...script("across-veths.ts")], {
      timeout: 50_000,
    });
    const { sent, received } = JSON.parse(output.toString());
    expect(received).toEqual(sent);
  });
});
