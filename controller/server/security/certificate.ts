import { X509Certificate } from "node:crypto";
import { createSecureContext } from "node:tls";
import { invalid, messageOf } from "../../../base/fleet-error.ts";
import type { Trust } from "../../../client/access-file.ts";
import { CERTIFICATE, decodeJson, encodeJson } from "../../store/records.ts";
import type { StoreBackend } from "../../store/store.ts";

/** Clients ask for this name whatever address they dial, so a controller may move or sit behind NAT. */
const OWN_NAME = "controller.p4fleet.invalid";
const LIFETIME_MS = 30 * 365 * 86_400_000;

/** A certificate and its private key, in PEM. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

export type Identity = KeyPair & { readonly trust: Trust };

/** Checks an operator's certificate. Clients are given `ca`, or else the chain's root if it has one. */
export function suppliedIdentity({ cert, key, ca }: KeyPair & { ca?: string | undefined }): Identity {
  try {
    createSecureContext({ cert, key });
    const last = new X509Certificate(cert.slice(cert.lastIndexOf("-----BEGIN CERTIFICATE")));
    const root = ca === undefined ? (last.subject === last.issuer ? last : undefined) : new X509Certificate(ca);
    return { cert, key, trust: { ca: ca ?? root?.toString() } };
  } catch (error) {
    throw invalid(`the TLS certificate and key cannot be used (${messageOf(error)}); give a matching pair in PEM`);
  }
}

/** The certificate that a store's controllers share, which is made when it is first needed. */
export async function ownIdentity(backend: StoreBackend): Promise<Identity> {
  const stored = (await backend.read(CERTIFICATE)).get(CERTIFICATE);
  const pair = decodeJson<KeyPair>(stored ?? (await backend.putIfAbsent(CERTIFICATE, encodeJson(await makeKeyPair()))));
  return { ...pair, trust: { ca: pair.cert, serverName: OWN_NAME } };
}

async function makeKeyPair(): Promise<KeyPair> {
  const { generate } = await import("selfsigned");
  const altNames = [
    { type: 2, value: OWN_NAME },
    { type: 2, value: "localhost" },
    { type: 7, ip: "127.0.0.1" },
  ] as const;
  const made = await generate([{ name: "commonName", value: OWN_NAME }], {
    keyType: "ec",
    algorithm: "sha256",
    // An agent's clock may be any way behind, and it learns the time only over this connection.
    notBeforeDate: new Date(0),
    notAfterDate: new Date(Date.now() + LIFETIME_MS),
    extensions: [
      { name: "basicConstraints", cA: false },
      { name: "extKeyUsage", serverAuth: true },
      { name: "subjectAltName", altNames: [...altNames] },
    ],
  });
  return { cert: made.cert, key: made.private };
}
