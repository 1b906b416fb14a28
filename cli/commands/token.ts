import { type Command, Option } from "commander";
import { accessText, writeAccess } from "../../controller/api/access-file.ts";
import { invalid, messageOf } from "../../p4/fleet-error.ts";
import { TokenService } from "../../proto/gen/p4fleet/v1/token_pb.ts";
import { findAccess } from "../access.ts";
import { clientOf } from "../client.ts";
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
      const items = holders.map(({ name, role, namespace, target, issuedAt }) => ({
        name,
        role,
        namespace,
        target,
        issuedAt,
      }));
      const rows = items.map((each) => [
        each.name,
        each.role,
        each.namespace || each.target || "-",
        age(each.issuedAt),
      ]);
      console.log(
        flags.output ? formatData({ items }, flags.output) : formatTable([["NAME", "ROLE", "FOR", "AGE"], ...rows]),
      );
    });

  withConfigFlag(command.command("revoke"))
    .description("revoke a token, and end the calls that it has open")
    .argument("<name>", "its name; the credential of an agent that has joined is agent/TARGET")
    .action(async (name: string, flags: ClientFlags) => {
      await clientOf(TokenService, findAccess(flags.config, "admin.json")).revoke({ name });
      console.log(`token/${name} revoked`);
    });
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
