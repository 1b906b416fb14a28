import { invalid } from "../../../base/fleet-error.ts";
import type { ClientTls } from "../../../base/grpc-client.ts";

/** An etcd user who logs in with a password. */
export interface EtcdUser {
  readonly name: string;
  /** Called at each login, so that a password can be changed while the controller runs. */
  readPassword(): Promise<string>;
}

export interface EtcdAddress {
  /** HOST:PORT of each member. */
  readonly members: readonly string[];
  /** What all of the store's keys start with. It ends in a slash. */
  readonly prefix: string;
  readonly tls?: ClientTls | undefined;
  readonly user?: EtcdUser | undefined;
  /** False leaves compaction to others. It drops the history of the whole cluster, not only of the prefix. */
  readonly compacts?: boolean | undefined;
}

/** No refusal repeats the URL, since it may hold a password. */
export function parseEtcdUrl(url: string): EtcdAddress {
  if (url.includes("@")) {
    throw invalid(
      "a URL cannot hold a user or a password, which any process could read; " +
        "give --store-user, and --store-password-file or P4FLEET_STORE_PASSWORD",
    );
  }
  const [, secure, hosts = "", path = ""] = /^etcd(s?):\/\/([^/\s?#]+)(\/[\w./-]*)?$/.exec(url) ?? [];
  const members = hosts.split(",").map((host) => (/:\d+$/.test(host) ? host : `${host}:2379`));
  if (!members.every((member) => URL.canParse(`http://${member}`))) {
    throw invalid("write etcd://HOST:PORT[,HOST:PORT...][/PREFIX], or etcds:// for TLS");
  }
  return { members, prefix: `${path.replace(/\/+$/, "") || "/p4fleet"}/`, tls: secure ? {} : undefined };
}
