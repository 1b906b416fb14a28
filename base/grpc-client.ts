import { isIP } from "node:net";
import { checkServerIdentity } from "node:tls";
import { type ChannelOptions, Client, credentials } from "@grpc/grpc-js";

/** In PEM. With no `ca` the system's roots are trusted. `cert` and `key` are for a server that checks its clients. */
export interface ClientTls {
  ca?: Buffer | undefined;
  cert?: Buffer | undefined;
  key?: Buffer | undefined;
}

/** Sent as the TLS server name (SNI) to a server that is dialled by IP address. The `.invalid` domain names no host. */
const NO_SERVER_NAME = "unnamed.invalid";

/** A gRPC client of the server at HOST:PORT, over TLS if `tls` is given. */
export function grpcClient(address: string, tls: ClientTls | undefined, options: ChannelOptions): Client {
  if (!tls) return new Client(address, credentials.createInsecure(), options);
  const { ca, key, cert } = tls;
  const host = address.replace(/:\d+$/, "").replace(/^\[(.*)\]$/, "$1");
  if (!isIP(host)) return new Client(address, credentials.createSsl(ca, key, cert), options);
  // grpc-js always sends a server name, and RFC 6066 allows no IP address there, so Node warns of one (DEP0123).
  // The certificate is still checked against the address.
  const trust = credentials.createSsl(ca, key, cert, {
    checkServerIdentity: (_name, certificate) => checkServerIdentity(host, certificate),
  });
  return new Client(address, trust, { ...options, "grpc.ssl_target_name_override": NO_SERVER_NAME });
}
