import { generateKeyPairSync, randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createSecureContext } from "node:tls";
import { Connection, callAll } from "./connection.ts";
import type { Contender } from "./contender.ts";
import { freePort, type Site } from "./processes.ts";
import { SLOTS } from "./simulated-agent.ts";

const PODS = "/api/v1/namespaces/default/pods";

/** etcd, kube-apiserver and kube-scheduler, with Ready Nodes. There is no kubelet and no controller-manager. */
export async function startKubernetes(site: Site, binaries: string, nodes: number): Promise<Contender> {
  const file = (name: string, content: string): string => {
    writeFileSync(join(site.folder, name), content, { mode: 0o600 });
    return join(site.folder, name);
  };
  const [token, port] = [randomUUID(), await freePort()];
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const key = file("accounts.key", String(privateKey.export({ type: "pkcs1", format: "pem" })));
  const { etcd, address } = await site.startEtcd();
  const apiServer = site.start("kube-apiserver", join(binaries, "kube-apiserver"), [
    `--etcd-servers=http://${address}`,
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    `--secure-port=${port}`,
    `--cert-dir=${site.folder}`,
    `--token-auth-file=${file("tokens.csv", `${token},admin,admin,system:masters\n`)}`,
    `--service-account-key-file=${key}`,
    `--service-account-signing-key-file=${key}`,
    `--service-account-issuer=https://127.0.0.1:${port}`,
    "--service-cluster-ip-range=10.0.0.0/24",
    // Both wait for the controller-manager.
    "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
    "--enable-priority-and-fairness=false",
    "--max-requests-inflight=0",
    "--max-mutating-requests-inflight=0",
  ]);
  const certificate = join(site.folder, "apiserver.crt");
  const reach = () => ({ port, secureContext: createSecureContext({ ca: readFileSync(certificate) }) });
  const get = (path: string): Promise<Buffer> => {
    const connection = new Connection(reach());
    return connection.call({ method: "GET", path, token }).finally(() => connection.close());
  };
  await site.until("kube-apiserver to start", async () => (await get("/readyz")) && get("/api/v1/namespaces/default"));
  const server = reach();
  await callAll(server, nodes, (at) => ({ path: "/api/v1/nodes", token, body: JSON.stringify(node(`t${at}`)) }));

  const kubeconfig = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [
      { name: "bench", cluster: { server: `https://127.0.0.1:${port}`, "certificate-authority": certificate } },
    ],
    users: [{ name: "bench", user: { token } }],
    contexts: [{ name: "bench", context: { cluster: "bench", user: "bench" } }],
    "current-context": "bench",
  };
  const config = {
    apiVersion: "kubescheduler.config.k8s.io/v1",
    kind: "KubeSchedulerConfiguration",
    leaderElection: { leaderElect: false },
    clientConnection: { kubeconfig: file("kubeconfig", JSON.stringify(kubeconfig)), qps: 1e6, burst: 1e6 },
  };
  const scheduler = site.start("kube-scheduler", join(binaries, "kube-scheduler"), [
    `--config=${file("scheduler.json", JSON.stringify(config))}`,
    "--bind-address=127.0.0.1",
    "--secure-port=0",
  ]);

  // A pod that has been bound shows that the scheduler has filled its caches, which is not to be timed.
  const submission = (name: string) => ({ path: PODS, token, body: JSON.stringify(pod(name)) });
  await callAll(server, 1, () => submission("first"));
  await site.until("kube-scheduler to start", async () => (await get(`${PODS}/first`)).includes('"nodeName"'));

  const watcher = new Connection(server);
  return {
    server,
    processes: [etcd, apiServer, scheduler],
    submission,
    watch: (onBound) =>
      new Promise((resolve, reject) => {
        let unread = "";
        function onData(data: Buffer): void {
          const lines = (unread + data).split("\n");
          unread = lines.pop() ?? "";
          for (const line of lines) {
            const name = /"name":"(nf-\d+)"/.exec(line)?.[1];
            if (name) onBound(name);
          }
          resolve();
        }
        const path = `${PODS}?watch=true&resourceVersion=0&fieldSelector=spec.nodeName!%3D`;
        // The API server ends a watch that falls behind.
        const follow = (): Promise<unknown> => watcher.call({ method: "GET", path, token, onData }).then(follow);
        follow().catch(reject);
      }),
    stop: async () => watcher.close(),
  };
}

function node(name: string): object {
  const capacity = { pods: String(SLOTS), cpu: "32", memory: "128Gi" };
  const status = { capacity, allocatable: capacity, conditions: [{ type: "Ready", status: "True" }] };
  return { apiVersion: "v1", kind: "Node", metadata: { name }, status };
}

function pod(name: string): object {
  const containers = [{ name: "main", image: "wire", resources: { requests: { cpu: "100m", memory: "128Mi" } } }];
  return { apiVersion: "v1", kind: "Pod", metadata: { name }, spec: { containers } };
}
