import { readFile } from "node:fs/promises";
import { type Command, InvalidArgumentError, Option } from "commander";
import { FleetError, invalid, messageOf } from "../base/fleet-error.ts";
import { tenantNamespace } from "../client/find-access.ts";
import { parseDuration } from "../resources/quantity.ts";
import { DEFAULT_NAMESPACE } from "../resources/resource.ts";

/* The flags that several commands share. */

export interface ClientFlags {
  config?: string;
  namespace?: string;
  /** The namespace in a tenant's config file. */
  tenantNamespace?: string;
}

export const namespaceOf = (flags: ClientFlags): string =>
  flags.namespace ?? flags.tenantNamespace ?? DEFAULT_NAMESPACE;

export interface SelectionFlags extends ClientFlags {
  selector?: string;
  allNamespaces?: true;
}

export function withConfigFlag(command: Command): Command {
  return command.option(
    "--config <file>",
    "admin.json, or a tenant's file (default: $P4FLEET_CONFIG, or the default folder's)",
  );
}

export function withClientFlags(command: Command): Command {
  return withConfigFlag(command)
    .option("-n, --namespace <name>", "the namespace (default: the config file's, or default)")
    .hook("preAction", (_, acting) => {
      // `rollout` takes --config on either side of its own verb.
      command.setOptionValue("tenantNamespace", tenantNamespace(acting.optsWithGlobals().config));
    });
}

export function withSelectionFlags(command: Command): Command {
  return withClientFlags(command)
    .option("-l, --selector <labels>", "only those with these labels, such as app=fw,tier!=edge")
    .option("-A, --all-namespaces", "look in every namespace");
}

/** Collects the values of a repeatable flag. */
export const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export const filesFlag = (): Option =>
  new Option("-f, --filename <file...>", "manifests: files, folders, URLs, or - for standard input");

export const outputFlag = (...formats: string[]): Option =>
  new Option("-o, --output <format>", "the format").choices(formats);

/** The flag's value is parsed to milliseconds. */
export const timeoutFlag = (seconds = 30): Option =>
  new Option("--timeout <duration>", "how long to wait, such as 30s or 2m")
    .default(seconds * 1000, `${seconds}s`)
    .argParser(asFlag((text) => Math.min(2 ** 31 - 1, Math.ceil(parseDuration(text, "s")))));

/** A port with no host is on loopback. */
export function parseListen(text: string): { host: string; port: number } {
  const [, host, port] = /^(?:\[?([^\s[\]]*?)\]?:)?(\d{1,5})$/.exec(text) ?? [];
  if (port === undefined || Number(port) > 65535) throw invalid("write HOST:PORT, such as 127.0.0.1:7400");
  return { host: host || "127.0.0.1", port: Number(port) };
}

/** Makes a parser's errors count as bad usage. */
export function asFlag<T>(parse: (text: string, earlier: T) => T): (text: string, earlier: T) => T {
  return (text, earlier) => {
    try {
      return parse(text, earlier);
    } catch (error) {
      throw error instanceof FleetError ? new InvalidArgumentError(error.message) : error;
    }
  };
}

export function readNamed(path: string): Promise<Buffer> {
  return readFile(path).catch((error: unknown) => {
    throw invalid(`cannot read ${path} (${messageOf(error)}); check the path`);
  });
}

export const readPem = async (path: string | undefined): Promise<Buffer | undefined> =>
  path === undefined ? undefined : readNamed(path);
