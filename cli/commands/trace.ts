import { type Command, Option } from "commander";
import { connect } from "../../client/rpc.ts";
import { toHex } from "../../p4/bytes.ts";
import { type ClientFlags, namespaceOf, outputFlag, withClientFlags } from "../flags.ts";
import { formatData } from "../print/data.ts";
import { describePacket, type PacketFlags } from "../trace/packet.ts";
import { formatTrace } from "../trace/print.ts";

interface Flags extends ClientFlags, PacketFlags {
  from: string;
  output?: "json" | "yaml";
}

const FIELDS = {
  "--protocol <name>": "tcp, udp, icmp, icmpv6, sctp, arp or a number (default: tcp with a port, else a ping)",
  "--nw-src <address>": "IPv4 or IPv6 (default: 10.0.0.1, or fd00::1)",
  "--nw-dst <address>": "IPv4 or IPv6 (default: 10.0.0.2, or fd00::2)",
  "--tp-src <port>": "the source port, or ICMP's type (default: 40000, or an echo request)",
  "--tp-dst <port>": "the destination port, or ICMP's code (default: 80, or 0)",
  "--dl-src <mac>": "the source MAC (default: 02:00 and the IP address)",
  "--dl-dst <mac>": "the destination MAC (default: likewise, or broadcast for ARP)",
  "--ether-type <type>": "ipv4, ipv6, arp or a number (default: that of the addresses)",
  "--vlan-id <id>": "add a VLAN tag with this id",
  "--vlan-priority <number>": "add a VLAN tag with this priority",
  "--tos-bits <byte>": "the ToS or traffic class (default: 0)",
  "--ttl <hops>": "the TTL or hop limit (default: 64)",
  "--tcp-flags <names>": "such as syn,ack (default: syn)",
  "--length <bytes>": "of the whole frame, which is filled with zeros (default: 60, or its headers')",
};

const EXAMPLES = `
It sends nothing: the targets' pipelines and entries run here, on a copy of the live registers.

Examples:
  p4fleet trace --from h1 --protocol tcp --nw-dst 10.0.0.2 --tp-dst 80
  p4fleet trace --from h2 --protocol arp --nw-dst 10.0.0.1 --vlan-id 10
  p4fleet trace --from h1 --nw-dst fd00::2 -o json`;

export function define(command: Command): void {
  const fields = Object.entries(FIELDS).map(([flag, meaning]) => new Option(flag, meaning));
  command
    .description("follow a packet through every rule, cable, NF and table, until it leaves or is dropped")
    .requiredOption("--from <endpoint>", "where it enters: an Endpoint, by its name or as TARGET:NUMBER");
  for (const field of fields) command.addOption(field);
  const hex = new Option("--hex <bytes>", "the whole frame, in place of the fields above");
  withClientFlags(command.addOption(hex.conflicts(fields.map((field) => field.attributeName()))))
    .addOption(outputFlag("json", "yaml"))
    .addHelpText("after", EXAMPLES)
    .action(async (flags: Flags) => {
      const { frame, summary } = describePacket(flags);
      const namespace = namespaceOf(flags);
      // Help and completion load every command, and need neither the linker nor the engine.
      const { trace } = await import("../trace/trace.ts");
      const traced = await trace(connect(flags), { namespace, from: flags.from, frame });
      const packet = { summary, frame: toHex(frame) };
      console.log(flags.output ? formatData({ packet, ...traced }, flags.output) : formatTrace(summary, traced));
    });
}
