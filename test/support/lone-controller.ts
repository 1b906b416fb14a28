import { pino } from "pino";
import { onTestFinished } from "vitest";
import { clientOf, connectTo } from "../../client/rpc.ts";
import { startController } from "../../controller/controller.ts";
import { TokenService } from "../../proto/gen/p4fleet/v1/token_pb.ts";
import { scratchFolder } from "./scratch.ts";

export const submitting =
  (client) =>
  (manifests, more = {}) =>
    client.apply({ resources: manifests.flat().map((each) => JSON.stringify(each)), ...more });

/** The access that a new token gives. */
export async function issue(admin, holder) {
  const { token } = await clientOf(TokenService, admin).issue({ holder });
  return { ...admin, token };
}

/** A controller with no agents, which ends with the test. */
export async function startLoneController({ dataDir = scratchFolder(), port = 0, ...options } = {}) {
  const logLines = [];
  const log = pino({ level: "debug" }, { write: (line) => logLines.push(line) });
  const controller = await startController({ listen: { host: "127.0.0.1", port }, dataDir, log, ...options });
  onTestFinished(() => controller.stop());
  const client = connectTo(controller.admin);
  return {
    ...controller,
    client,
    submit: submitting(client),
    dataDir,
    logLines,
    port: Number(new URL(controller.admin.address).port),
  };
}
