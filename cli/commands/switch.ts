import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createSecureContext } from "node:tls";
import { ServerCredentials } from "@grpc/grpc-js";
import { Command, CommanderError, InvalidArgumentError, Option } from "commander";
import { destination, type Logger, pino } from "pino";
import { invalid, messageOf } from "../../base/fleet-error.ts";
import { escapeControls } from "../../base/terminal.ts";
import { startEmbeddedSwitch } from "../../bmv2/switch/embedded-switch.ts";
import { openInterfaces } from "../../bmv2/switch/linux/interfaces.ts";
import { DEFAULT_DROP_PORT } from "../../bmv2/switch/p4runtime/pipeline.ts";
import { EXIT } from "../exit.ts";
import { addInterface } from "../interface-flag.ts";

interface Flags {
  interface?: Map<number, string>;
  deviceId?: bigint;
  logLevel: string;
  logFile?: string;
  grpcServerAddr: string;
  grpcServerSsl?: true;
  grpcServerCert?: string;
  grpcServerKey?: string;
  grpcServerCacert?: string;
  grpcServerWithClientAuth?: true;
  cpuPort?: number;
  dropPort: number;
  priorityQueues: number;
}

const LAST_PORT = 511;
/** One kind of loss is logged at most this often. */
const QUIET_MS = 10_000;
const LOSS_CAUSES: Record<string, string> = {
  EMSGSIZE: "the frame is longer than the interface's MTU; raise it",
  EINVAL: "the frame is shorter than an Ethernet header",
  ENETDOWN: "the interface is down",
  ENXIO: "the interface is gone; restart the switch once it is back",
  ENOBUFS: "the link is down or full",
  EAGAIN: "the link is full",
};

/** Runs the embedded switch, given the flags of simple_switch_grpc, until SIGINT or SIGTERM. */
export async function runSwitch(args: string[]): Promise<void> {
  const flags = parseFlags(args);
  if (!flags) return;
  const stopping = new AbortController();
  const stop = (): void => stopping.abort();
  process.once("SIGINT", stop).once("SIGTERM", stop);
  try {
    await serve(flags, createLog(flags), stopping.signal);
  } finally {
    process.off("SIGINT", stop).off("SIGTERM", stop);
  }
}

async function serve(flags: Flags, log: Logger, signal: AbortSignal): Promise<void> {
  const { interface: names = new Map<number, string>(), deviceId = 0n, cpuPort, dropPort, priorityQueues } = flags;
  if (cpuPort !== undefined && names.has(cpuPort)) {
    throw invalid(`port ${cpuPort} is both the CPU port and ${names.get(cpuPort)}; renumber one of them`);
  }
  const credentials = credentialsFor(flags);
  const warn = rateLimited(log);
  const onLoss = (port: number, cause: string): void =>
    warn(`cannot send on port ${port} (${names.get(port)}): ${LOSS_CAUSES[cause] ?? cause}`);
  const interfaces = names.size > 0 ? await openInterfaces(names, onLoss) : undefined;
  try {
    const embedded = await startEmbeddedSwitch({
      address: flags.grpcServerAddr,
      credentials,
      deviceId,
      cpuPort,
      dropPort,
      priorityQueues,
      transmit: interfaces?.transmit ?? (() => {}),
      log: log.isLevelEnabled("info") ? (text) => log.info({ source: "log_msg" }, text) : undefined,
      fault: (reason) => warn(`dropped a packet that would abort or hang BMv2: ${reason}`),
    });
    const ports = Object.fromEntries(names);
    log.info({ address: embedded.address, deviceId, cpuPort, ports }, "the embedded switch is serving P4Runtime");
    try {
      if (interfaces) await interfaces.run(embedded.receive, signal);
      else if (!signal.aborted) await once(signal, "abort");
    } finally {
      embedded.stop();
    }
  } finally {
    interfaces?.close();
  }
  log.info("stopped");
}

/** Returns undefined if it has printed help or a usage error. */
function parseFlags(args: string[]): Flags | undefined {
  const levels = ["trace", "debug", "info", "warn", "error", "off"];
  const command: Command = new Command("p4fleet switch")
    .description("Run a v1model switch that takes BMv2 JSON over P4Runtime. The flags are simple_switch_grpc's.")
    .usage("--no-p4 [-i PORT@IFACE]... [options] [-- options]")
    .argument("[program]", "not supported: the switch gets its program over P4Runtime")
    .option("--no-p4", "start with no program, as it always does")
    .option("-i, --interface <PORT@IFACE>", "attach a Linux interface as a port (needs root); repeatable", addInterface)
    .option("--device-id <N>", "the P4Runtime device id (default: 0)", (text) => integer(text, 0n, 2n ** 64n - 1n))
    .option("--grpc-server-addr <HOST:PORT>", "where to serve P4Runtime", "127.0.0.1:9559")
    .option("--cpu-port <N>", "the port for packet-in and packet-out", between(1, LAST_PORT))
    .option("--drop-port <N>", "the port that means drop", between(0, LAST_PORT), DEFAULT_DROP_PORT)
    .option("--priority-queues <N>", "how many priorities a packet may have", between(1, 256), 1)
    .option("--grpc-server-ssl", "serve over TLS")
    .option("--grpc-server-cert <FILE>", "the server's certificate, as PEM")
    .option("--grpc-server-key <FILE>", "the server's private key, as PEM")
    .option("--grpc-server-cacert <FILE>", "the authority that signs clients' certificates, as PEM")
    .option("--grpc-server-with-client-auth", "require a certificate of every client")
    .addOption(new Option("-L, --log-level <LEVEL>", "how much to log").choices(levels).default("info"))
    .option("--log-file <FILE>", "log to this file, and not to standard error")
    .option("--log-console", "log to standard error, as it does by default")
    .option("--log-flush", "write each line at once, as it always does")
    .addHelpText("after", "\nExample:\n  sudo p4fleet switch --no-p4 -i 1@veth0 -i 2@veth2 -- --cpu-port 510")
    .showHelpAfterError("(--help lists the flags of simple_switch_grpc that the embedded switch has)")
    .exitOverride();
  try {
    // BMv2 wants its target's flags after "--". Here either side will do.
    const joined = args.filter((arg) => arg !== "--");
    const [program] = command.parse(joined, { from: "user" }).args;
    if (program) command.error(`error: push ${program} over P4Runtime, and start the switch with --no-p4`);
    return command.opts<Flags>();
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    if (error.exitCode !== 0) process.exitCode = EXIT.usage;
    return undefined;
  }
}

function integer(text: string, min: bigint, max: bigint): bigint {
  if (/^\d+$/.test(text) && BigInt(text) >= min && BigInt(text) <= max) return BigInt(text);
  throw new InvalidArgumentError(`${text} is not a number from ${min} to ${max}.`);
}

function between(min: number, max: number): (text: string) => number {
  return (text) => Number(integer(text, BigInt(min), BigInt(max)));
}

function credentialsFor(flags: Flags): ServerCredentials | undefined {
  const { grpcServerCert: cert, grpcServerKey: key, grpcServerCacert: authority } = flags;
  const checksClients = flags.grpcServerWithClientAuth ?? false;
  if (!flags.grpcServerSsl) {
    if (cert || key || authority || checksClients) throw invalid("the TLS flags need --grpc-server-ssl; add it");
    return undefined;
  }
  if (!cert || !key) throw invalid("--grpc-server-ssl needs --grpc-server-cert and --grpc-server-key");
  if (checksClients && !authority) throw invalid("--grpc-server-with-client-auth needs --grpc-server-cacert");
  try {
    const identity = { cert_chain: readFileSync(cert), private_key: readFileSync(key) };
    // grpc-js would find a bad file only when it binds, and blame the address.
    createSecureContext({ cert: identity.cert_chain, key: identity.private_key });
    return ServerCredentials.createSsl(authority ? readFileSync(authority) : null, [identity], checksClients);
  } catch (error) {
    throw invalid(`cannot use the TLS files (${messageOf(error)}); give a PEM certificate and its key`);
  }
}

function createLog({ logLevel, logFile }: Flags): Logger {
  const level = logLevel === "off" ? "silent" : logLevel;
  try {
    return pino(
      { name: "switch", level, hooks: { streamWrite: escapeControls } },
      destination({ dest: logFile ?? process.stderr.fd, sync: true }),
    );
  } catch (error) {
    throw invalid(`cannot write the log to ${logFile}: ${messageOf(error)}`);
  }
}

/** Rate-limits warnings, since they may come with every packet. */
function rateLimited(log: Logger): (message: string) => void {
  const quietUntilMs = new Map<string, number>();
  return (message) => {
    const nowMs = performance.now();
    if (nowMs < (quietUntilMs.get(message) ?? 0)) return;
    quietUntilMs.set(message, nowMs + QUIET_MS);
    log.warn(message);
  };
}
