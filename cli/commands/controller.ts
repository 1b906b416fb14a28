import { type Command, Option } from "commander";
import { type ControllerOptions, startController } from "../../controller/controller.ts";
import { loadPlugins } from "../../controller/scheduler/plugins.ts";
import { defaultControllerFolder } from "../access.ts";
import { interrupted } from "../exit.ts";
import { asFlag, parseListen, repeated } from "../flags.ts";
import { createLog, logLevelFlag } from "../log.ts";

type Listen = ControllerOptions["listen"];

const DEFAULT_LISTEN = "127.0.0.1:7400";

interface Flags {
  listen: Listen;
  data?: string;
  plugin?: string[];
  logLevel: string;
}

export function define(command: Command): void {
  const listen = new Option("--listen <host:port>", "where to serve the API; port 0 takes a free one");
  command
    .description("run the controller")
    .addOption(listen.argParser(asFlag<Listen>(parseListen)).default(parseListen(DEFAULT_LISTEN), DEFAULT_LISTEN))
    .option("--data <dir>", "its store, admin.json and agent.json (default: ~/.local/state/p4fleet/controller)")
    .option("--plugin <file>", "a JavaScript module of scheduler filters and weighers; may be repeated", repeated)
    .addOption(logLevelFlag())
    .action(async (flags: Flags) => {
      const stopped = interrupted();
      const log = createLog("controller", flags.logLevel);
      await loadPlugins(flags.plugin ?? []);
      const controller = await startController({
        listen: flags.listen,
        dataDir: flags.data ?? defaultControllerFolder(),
        log,
      });
      if (!/^(127\.|::1$|localhost$)/.test(flags.listen.host))
        log.warn("the API is not encrypted; keep it on a network that you trust");
      await stopped;
      await controller.stop();
    });
}
