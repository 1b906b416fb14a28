import { create } from "@bufbuild/protobuf";
import { LinkDiscovery } from "../../../controller/reconcilers/health/link-discovery.ts";
import { FEATURES } from "../../../p4/registers/limits.ts";
import { PortStateSchema } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { conditionOf } from "../../../resources/conditions.ts";
import { detourTargetsOf } from "../../../resources/link.ts";
import { SimulatedFleet } from "../steering/simulated-fleet.ts";

/** A SimulatedFleet whose agents also report their ports. Each says that the detours which it holds work. */
export class ProtectedFleet extends SimulatedFleet {
  discovery = new LinkDiscovery();
  /** The ports whose links are cut, as TARGET:NUMBER. Their agents have taken the detours. */
  cut = new Set();

  constructor(names, cables, features = () => [...FEATURES]) {
    super(names, cables, features);
  }

  reportPorts(target) {
    const { detours = [] } = this.held.get(target)?.assignment ?? {};
    const ports = [...this.peers].flatMap(([end, peer]) => {
      const [name, number] = [end.split(":")[0], Number(end.split(":")[1])];
      const [isCut, detour] = [
        this.cut.has(end) || this.cut.has(peer),
        detours.find(({ link }) => link === number)?.id,
      ];
      const state = { number, token: end, heard: peer, up: !isCut, detour, detoured: isCut && detour !== undefined };
      return name === target ? create(PortStateSchema, state) : [];
    });
    this.discovery.accept(this.fleet, target, ports);
  }

  silence(name) {
    super.silence(name);
    this.discovery.accept(this.fleet, name, undefined);
  }

  /** Settles, with the agents' reports of their ports. */
  async rest(pick, check) {
    for (let revision = 0; revision !== this.fleet.revision; ) {
      revision = this.fleet.revision;
      for (const { target } of this.dispatch.sessions()) this.reportPorts(target);
      await this.settle(pick, check);
    }
  }

  protection(kind, name) {
    const { status, reason, message } = conditionOf(this.fleet.get(kind, name, "default"), "Protected") ?? {};
    return [status, reason, message].filter(Boolean).join(" ");
  }

  /** Each Link that has a detour, with the targets along that. */
  detours() {
    const links = this.fleet.list("Link").filter(({ status }) => status.detour);
    return Object.fromEntries(links.map((link) => [link.metadata.name, detourTargetsOf(link).join(">")]));
  }
}
