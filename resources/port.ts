import { z } from "zod";
import { invalid } from "../base/fleet-error.ts";
import { checked } from "./checked.ts";
import { NAME_PATTERN } from "./resource.ts";

/** A physical port of a switch. */
export interface SwitchPort {
  readonly target: string;
  readonly port: number;
}

/** `NAME:PORT` for an NF's or a Deployment's port, or an Endpoint's bare name. */
export interface NamedPort {
  readonly name: string;
  readonly port?: string | undefined;
}

const NAMED_PORT = new RegExp(`^(${NAME_PATTERN})(?::(${NAME_PATTERN}))?$`);

export function parseNamedPort(text: string): NamedPort {
  const [, name, port] = NAMED_PORT.exec(text) ?? [];
  if (name) return { name, port };
  throw invalid(`${JSON.stringify(text)} is not a port; write NAME:PORT, such as fw:in, or an Endpoint's name`);
}

export function parseSwitchPort(text: string): SwitchPort {
  const [, target, port = ""] = NAMED_PORT.exec(text) ?? [];
  if (target && /^\d{1,9}$/.test(port)) return { target, port: Number(port) };
  throw invalid(`${JSON.stringify(text)} is not a switch's port; write TARGET:NUMBER, such as s1:1`);
}

export const formatSwitchPort = ({ target, port }: SwitchPort): string => `${target}:${port}`;

export const namedPort = checked(z.string(), parseNamedPort);
/** Stored without leading zeros, so that one port has one spelling. */
export const switchPort = checked(z.string(), parseSwitchPort).transform((text) =>
  formatSwitchPort(parseSwitchPort(text)),
);

/** The number of one of an NF's ports, which may be given by its name or by that number. */
export function portNumber(ports: Readonly<Record<string, number>>, port: string): number | undefined {
  return Object.hasOwn(ports, port) ? ports[port] : Object.values(ports).find((number) => String(number) === port);
}

/** The most that a port's frames may carry after their Ethernet header. IPv4 needs 68 bytes. */
export const mtu = z.int().min(68);
