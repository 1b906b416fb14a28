import { expect, test } from "vitest";
import { onEverySwitch } from "../../support/live-fleet.ts";
import { nf } from "../../support/manifests.ts";
import { startExample } from "./example.ts";
import { ACK, at, H1, H2, SYN, tcp } from "./packets.ts";

const [client, server] = [at(H1, 40_000), at(H2, 80)];

async function connect(firewall) {
  await firewall.expectPass("h1", tcp(client, server, SYN));
  await firewall.expectPass("h2", tcp(server, client, SYN | ACK));
  await firewall.expectPass("h1", tcp(client, server));
}

const resetsIn = async (fleet) => (await fleet.list("Event")).filter(({ reason }) => reason === "StateReset");

onEverySwitch("The connections of a stateful-firewall", (kind) => {
  test("outlive a neighbour that is removed, and one that joins", async () => {
    const firewall = await startExample(kind, "stateful-firewall", { before: [nf("neighbour")] });
    const { fleet } = firewall;
    await connect(firewall);

    await fleet.delete("NetworkFunction", "neighbour");
    await firewall.expectPass("h2", tcp(server, client));
    await fleet.apply(nf("newcomer", { p4File: "builtin:monitor" }));
    await firewall.expectPass("h2", tcp(server, client));
    expect(await resetsIn(fleet)).toEqual([]);
  });

  test("give way to a new NF if they are not carried, with an Event, and resume when the inside speaks", async () => {
    const firewall = await startExample(kind, "stateful-firewall", { spec: { carryState: false } });
    const { fleet } = firewall;
    await connect(firewall);

    await fleet.apply(nf("newcomer", { p4File: "builtin:monitor" }));
    await expect
      .poll(() => resetsIn(fleet))
      .toMatchObject([{ type: "Warning", involvedObject: { name: firewall.name } }]);
    await firewall.expectDrop("h2", "denied", tcp(server, client));
    await firewall.expectPass("h1", tcp(client, server));
    await firewall.expectPass("h2", tcp(server, client));
  });
});
