import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export const hasEtcd = spawnSync("etcd", ["--version"]).status === 0;
export const ETCD_NOTE = hasEtcd ? "" : " (etcd is not on PATH)";

async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

/** Starts an etcd cluster on loopback, with its default limits. */
export async function startEtcd(size = 1, flags = []) {
  const folder = mkdtempSync(join(tmpdir(), "p4fleet-etcd-"));
  const ports = await freePorts(2 * size);
  const url = (port) => `http://127.0.0.1:${port}`;
  const cluster = Array.from({ length: size }, (_, at) => `m${at}=${url(ports[size + at])}`).join();
  const processes = [];

  function start(at) {
    const [client, peer] = [url(ports[at]), url(ports[size + at])];
    const own = { name: `m${at}`, "data-dir": join(folder, `m${at}`), "initial-cluster": cluster };
    const urls = {
      "listen-client-urls": client,
      "advertise-client-urls": client,
      "listen-peer-urls": peer,
      "initial-advertise-peer-urls": peer,
    };
    const args = Object.entries({ ...own, ...urls }).map(([flag, value]) => `--${flag}=${value}`);
    processes[at] = spawn("etcd", [...args, ...flags], { stdio: "ignore" });
  }

  async function kill(at) {
    const child = processes[at];
    if (child.exitCode !== null || child.signalCode !== null) return;
    child.kill("SIGKILL");
    await once(child, "exit");
  }

  async function stop() {
    await Promise.all(processes.map((_, at) => kill(at)));
    rmSync(folder, { recursive: true, force: true });
  }

  for (let at = 0; at < size; at++) start(at);
  const isHealthy = (port) =>
    fetch(`${url(port)}/health`, { signal: AbortSignal.timeout(2000) }).then(
      ({ ok }) => ok,
      () => false,
    );
  for (let tries = 0; !(await Promise.all(ports.slice(0, size).map(isHealthy))).every(Boolean); tries++) {
    if (tries === 600) await stop().then(() => Promise.reject(new Error("etcd did not start")));
    await sleep(50);
  }
  return { members: ports.slice(0, size).map((port) => `127.0.0.1:${port}`), start, kill, stop };
}

/**
 * Starts one member with authentication on. Its `user` may read and write the keys under `/`, and is not root.
 * `asRoot` calls etcd's JSON gateway, such as `auth/user/changepw`.
 */
export async function startEtcdWithAuth(flags = []) {
  // The lowest cost makes a login take a millisecond.
  const etcd = await startEtcd(1, ["--bcrypt-cost=4", ...flags]);
  const post = async (path, body, headers) => {
    const response = await fetch(`http://${etcd.members[0]}/v3/${path}`, {
      method: "POST",
      body: JSON.stringify(body),
      headers,
    });
    if (!response.ok) throw new Error(`${path}: ${await response.text()}`);
    return response.json();
  };
  const root = { name: "root", password: "root's own" };
  const [name, password] = ["fleet", "s3cret p@ss:wörd"];
  for (const user of [root, { name, password }]) {
    await post("auth/user/add", user);
    await post("auth/role/add", { name: user.name });
    await post("auth/user/grant", { user: user.name, role: user.name });
  }
  await post("auth/role/grant", { name, perm: { permType: "READWRITE", key: btoa("/"), range_end: btoa("0") } });
  await post("auth/enable", {});
  const asRoot = async (path, body) =>
    post(path, body, { authorization: (await post("auth/authenticate", root)).token });
  return { ...etcd, password, user: { name, readPassword: async () => password }, asRoot };
}
