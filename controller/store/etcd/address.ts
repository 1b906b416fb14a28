import { invalid } from "../../../base/fleet-error.ts";

export interface EtcdAddress {
  /** HOST:PORT of each member. */
  readonly members: readonly string[];
  /** What all of the store's keys start with. It ends in a slash. */
  readonly prefix: string;
  /** Certificates and key, in PEM. With no `ca`, the system's roots are trusted. */
  readonly tls?: { ca?: Buffer | undefined; cert?: Buffer | undefined; key?: Buffer | undefined } | undefined;
}

export function parseEtcdUrl(url: string): EtcdAddress {
  const [, secure, hosts = "", path = ""] = /^etcd(s?):\/\/([^/\s@?#]+)(\/[\w./-]*)?$/.exec(url) ?? [];
  const members = hosts.split(",").map((host) => (/:\d+$/.test(host) ? host : `${host}:2379`));
  if (!members.every((member) => URL.canParse(`http://${member}`))) {
    throw invalid("write etcd://HOST:PORT[,HOST:PORT...][/PREFIX], or etcds:// for TLS");
  }
  return { members, prefix: `${path.replace(/\/+$/, "") || "/p4fleet"}/`, tls: secure ? {} : undefined };
}
