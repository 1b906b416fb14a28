import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, onTestFinished, test, vi } from "vitest";
import { createProgram } from "../../cli/program.ts";
import { writeAccess } from "../../client/access-file.ts";
import { list } from "../../client/rpc.ts";
import { ETCD_NOTE, hasEtcd, startEtcdWithAuth } from "../support/etcd.ts";
import { startFleet } from "../support/live-fleet.ts";
import { issue, startLoneController } from "../support/lone-controller.ts";
import { deployment, nf } from "../support/manifests.ts";
import { scratchFolder } from "../support/scratch.ts";

/** Runs a command in this process, and returns what it printed. */
async function run(...args) {
  const log = vi.spyOn(console, "log").mockImplementation(() => {});
  try {
    await (await createProgram(args[0])).parseAsync(args, { from: "user" });
    return log.mock.calls.join("\n");
  } finally {
    log.mockRestore();
  }
}

test("a drain ends at its timeout, even after a garbage collection", { timeout: 15_000 }, async () => {
  const fleet = await startFleet("embedded", { switches: { s1: {}, s2: {} } });
  await fleet.submit(deployment("fw", 1, {}, { minReadySeconds: 600 }));
  await expect.poll(async () => (await fleet.list("NetworkFunction"))[0]?.status.placement?.target).toBe("s1");
  setFlagsFromString("--expose-gc");
  const collecting = setInterval(runInNewContext("gc"), 300);
  onTestFinished(() => clearInterval(collecting));

  const config = join(fleet.folder, "controller", "admin.json");
  await expect(run("drain", "s1", "--timeout", "1s", "--config", config)).rejects.toThrow(/still being moved/);
});

test("rollout works in a tenant's own namespace, wherever --config stands", async () => {
  const { admin, submit } = await startLoneController();
  await submit([{ ...deployment("fw", 1), metadata: { name: "fw", namespace: "team" } }]);
  const config = join(scratchFolder(), "tenant.json");
  const access = await issue(admin, { name: "alice", role: "tenant", namespace: "team" });
  writeAccess(config, { ...access, namespace: "team" });

  expect(await run("rollout", "--config", config, "history", "fw")).toContain("REVISION");
  expect(await run("rollout", "history", "fw", "--config", config)).toContain("REVISION");
});

test("delete refuses a selector beside files, and deletes nothing", async () => {
  const { client, dataDir, submit } = await startLoneController();
  await submit([nf("fw")]);
  const folder = scratchFolder({ "fw.json": JSON.stringify(nf("fw")) });

  const args = ["-f", folder, "-l", "app=other", "--config", join(dataDir, "admin.json")];
  await expect(run("delete", ...args)).rejects.toThrow(/--filename.*cannot be used with.*--selector/);
  expect(await list(client, { kind: "NetworkFunction" })).toHaveLength(1);
});

test.skipIf(!hasEtcd)(
  `etcd's password comes from a file or the environment, and a mistyped prefix gives no empty backup${ETCD_NOTE}`,
  async () => {
    const etcd = await startEtcdWithAuth();
    onTestFinished(etcd.stop);
    onTestFinished(() => vi.unstubAllEnvs());
    const [file, passwordFile] = ["fleet.gz", "password"].map((name) => join(scratchFolder(), name));
    const backUp = (...flags) => run("backup", file, "--store", `etcd://${etcd.members}/typo`, ...flags);

    writeFileSync(passwordFile, `\uFEFF${etcd.password}\r\n`, "utf16le");
    await expect(backUp("--store-user", "fleet", "--store-password-file", passwordFile)).rejects.toThrow(
      /no store.*\/typo\//,
    );
    vi.stubEnv("P4FLEET_STORE_USER", "fleet");
    await expect(backUp()).rejects.toThrow("etcd's user fleet needs a password");
    vi.stubEnv("P4FLEET_STORE_PASSWORD", `${etcd.password}\r\n`);
    await expect(backUp()).rejects.toThrow(/no store.*\/typo\//);
    expect(existsSync(file)).toBe(false);
  },
);

test.each([
  ["--store etcd://root:hunter2@127.0.0.1:1", "give --store-user"],
  ["--store=etcds://root:x/hunter2@x@127.0.0.1:1", "give --store-user"],
  ["--store http://127.0.0.1:1?password=hunter2", "write etcd://HOST:PORT"],
  ["--stor=etcd://root:hunter2@127.0.0.1:1", "unknown option"],
  ["--stor=etcd://root:12/a\thunter2@127.0.0.1:1,b:hunter2@127.0.0.1:2", "unknown option"],
  ["--store-password=hunter2", "unknown option"],
  ["--store-password=a\thunter2", "unknown option"],
  ["--store etcd://127.0.0.1:1 --store-user root:hunter2", "cannot be USER:PASSWORD"],
  ["--store etcd://127.0.0.1:1 --store-user root --store-password-file hunter2", "ENOENT"],
])("%s is refused, and the password is not repeated", async (flags, cause) => {
  const stderr = vi.spyOn(process.stderr, "write").mockImplementation(() => true);
  onTestFinished(() => stderr.mockRestore());
  const { message } = await run("backup", "fleet.gz", ...flags.split(" ")).catch((error) => error);
  const shown = stderr.mock.calls.join() || message;
  expect(shown).toContain(cause);
  expect(shown).not.toContain("hunter2");
});
