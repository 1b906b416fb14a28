// A stateless ACL between ports 1 and 2, for IPv4 and IPv6.
//
// An IP packet gets the action of the highest-priority entry of `acl` that it matches, or else the
// default, which is to allow it. ARP, neighbour discovery and other frames that are not IP always
// pass. A packet that is cut short, or hides its transport header, never does.
#include <core.p4>
#include <v1model.p4>
#include "include/flow.p4"

struct metadata_t {
    flow_t  flow;
    bit<32> src4;
    bit<32> dst4;
    bit<128> src6;
    bit<128> dst6;
}

parser FirewallParser(packet_in packet, out frame_t frame, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        FlowParser.apply(packet, frame, meta.flow);
        transition accept;
    }
}

control FirewallIngress(inout frame_t frame, inout metadata_t meta, inout standard_metadata_t std) {
    direct_counter(CounterType.packets_and_bytes) hits;

    action allow() { hits.count(); }
    action deny() {
        hits.count();
        mark_to_drop(std);
    }

    table acl {
        key = {
            std.ingress_port     : optional @name("inPort");
            meta.flow.ether_type : optional @name("etherType");
            meta.src4            : ternary  @name("srcAddr");
            meta.dst4            : ternary  @name("dstAddr");
            meta.src6            : ternary  @name("srcAddr6");
            meta.dst6            : ternary  @name("dstAddr6");
            meta.flow.protocol   : optional @name("protocol");
            meta.flow.src_port   : range    @name("srcPort");
            meta.flow.dst_port   : range    @name("dstPort");
        }
        actions = { allow; deny; }
        default_action = allow();
        counters = hits;
        size = 1024;
    }

    apply {
        bool is_discovery = frame.ipv6.isValid() && frame.icmp.isValid() && meta.flow.protocol == IP_ICMPV6
            && frame.icmp.type >= 133 && frame.icmp.type <= 137;
        std.egress_spec = 3 - std.ingress_port;
        if (std.ingress_port == 0 || std.ingress_port > 2 || std.parser_error != error.NoError) {
            mark_to_drop(std);
        } else if (meta.flow.is_ip == 1 && !is_discovery) {
            if (frame.ipv4.isValid()) {
                meta.src4 = frame.ipv4.src;
                meta.dst4 = frame.ipv4.dst;
            } else {
                meta.src6 = frame.ipv6.src;
                meta.dst6 = frame.ipv6.dst;
            }
            acl.apply();
        }
    }
}

control FirewallEgress(inout frame_t frame, inout metadata_t meta, inout standard_metadata_t std) { apply {} }
control NoChecksum(inout frame_t frame, inout metadata_t meta) { apply {} }
control FirewallDeparser(packet_out packet, in frame_t frame) { apply { packet.emit(frame); } }

V1Switch(FirewallParser(), NoChecksum(), FirewallIngress(), FirewallEgress(), NoChecksum(), FirewallDeparser()) main;
