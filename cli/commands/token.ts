import { type Command, Option } from "commander";
import { invalid, messageOf } from "../../base/fleet-error.ts";
import { accessText, writeAccess } from "../../client/access-file.ts";
import { findAccess } from "../../client/find-access.ts";
import { clientOf } from "../../client/rpc.ts";
import { TokenService } from "../../proto/gen/p4fleet/v1/token_pb.ts";
import { type ClientFlags, outputFlag, withConfigFlag } from "../flags.ts";
import { formatData } from "../print/data.ts";
import { age, formatTable } from "../print/table.ts";

interface CreateFlags extends ClientFlags {
  role: string;
  target?: string;
  file?: string;
}

export function define(command: Command): void {
  command.description("issue, list and revoke the tokens of admins, viewers, tenants and agents");
  // As with every other command, --config may come before the verb.
  withConfigFlag(command)
    .enablePositionalOptions()
    .hook("preSubcommand", (_, verb) => void verb.setOptionValue("config", command.opts().config));

  withConfigFlag(command.command("create").alias("issue"))
    .description("issue a token, and print a config file that holds it; it is never shown again")
    .argument("<name>", "what the audit log will call its holder")
    .addOption(
      new Option("--role <role>", "what it allows").choices(["admin", "viewer", "tenant", "agent"]).default("tenant"),
    )
    .option("-n, --namespace <name>", "a tenant's namespace (default: the token's name)")
    .option("--target <name>", "the only target that an agent may join as")
    .option("--file <path>", "write the config file there, readable only by you")
    .addHelpText("after", "\nExample:\n  p4fleet token create alice -n team-a --file alice.json")
    .action(create);

  withConfigFlag(command.command("list"))
    .description("list the holders of tokens")
    .addOption(outputFlag("json", "yaml"))
    .action(async (flags: ClientFlags & { output?: "json" | "yaml" }) => {
      const { holders } = await clientOf(TokenService, findAccess(flags.config, "admin.json")).listTokens({});
      const items = holders.map(({ name, role, namespace, target, issuedAt, joinedWith }) => ({
        name,
        role,
        namespace,
        target,
        issuedAt,
        joinedWith,
      }));
      const rows = items.map((each) => [
        each.name,
        each.role,
        each.namespace || each.target || "-",
        age(each.issuedAt),
        each.joinedWith || "-",
      ]);
      console.log(
        flags.output
          ? formatData({ items }, flags.output)
          : formatTable([["NAME", "ROLE", "FOR", "AGE", "JOINED-WITH"], ...rows]),
      );
    });

  withConfigFlag(command.command("revoke"))
    .description("revoke a token, and end the calls that it has open")
    .argument("<name>", "its name; the credential of an agent that has joined is agent/TARGET")
    .option("--keep-out", "also revoke the token that the agent joined with; others that have joined go on")
    .addHelpText("after", "\nExample:\n  p4fleet token revoke agent/s7 --keep-out")
    .action(revoke);
}

async function revoke(name: string, { config, keepOut }: ClientFlags & { keepOut?: true }): Promise<void> {
  const { revoked, waysIn } = await clientOf(TokenService, findAccess(config, "admin.json")).revoke({ name, keepOut });
  for (const each of new Set([...revoked, name])) console.log(`token/${each} revoked`);
  if (waysIn.length === 0) return;
  console.error(
    `note: a machine that has token ${waysIn.join(" or ")} can still join under that name` +
      (keepOut ? "" : "; to stop one that does, revoke it again with --keep-out"),
  );
}

async function create(name: string, { config, role, target, file, ...flags }: CreateFlags): Promise<void> {
  const admin = findAccess(config, "admin.json");
  const client = clientOf(TokenService, admin);
  const namespace = flags.namespace ?? (role === "tenant" ? name : undefined);
  const { token } = await client.issue({ holder: { name, role, namespace, target } });
  const access = { ...admin, token, namespace };
  if (file === undefined) {
    process.stdout.write(accessText(access));
    return;
  }
  try {
    writeAccess(file, access);
  } catch (error) {
    await client.revoke({ name });
    throw invalid(`cannot write ${file} (${messageOf(error)}), so no token was issued; give another --file`);
  }
  console.log(`token/${name} created in ${file}`);
}
