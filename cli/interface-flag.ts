import { InvalidArgumentError } from "commander";

/** v1model's ports have nine bits. */
const MAX_PORT = 511;

/** Collects the values of `-i PORT@INTERFACE`, which a switch and its agent take alike. */
export function addInterface(text: string, names = new Map<number, string>()): Map<number, string> {
  const [, number, name] = /^(\d+)@(.+)$/.exec(text) ?? [];
  if (number === undefined || name === undefined) throw new InvalidArgumentError("Write it as in 1@veth0.");
  const port = Number(number);
  if (port > MAX_PORT) throw new InvalidArgumentError(`${number} is not a number from 0 to ${MAX_PORT}.`);
  if (names.has(port)) throw new InvalidArgumentError(`Port ${port} is ${names.get(port)} already.`);
  if ([...names.values()].includes(name)) throw new InvalidArgumentError(`${name} is a port already.`);
  return names.set(port, name);
}
