// A stateless ACL between ports 1 and 2, for IPv4 and IPv6.
//
// An IP packet gets the action of the highest-priority entry of `acl` that it matches, or else the
// default, which is to allow it. ARP, neighbour discovery and other frames that are not IP always
// pass. A packet that is cut short, or hides its transport header, never does.
#include <core.p4>
#include <v1model.p4>
#include "include/flow.p4"
#include "include/match.p4"

struct metadata_t {
    flow_t      flow;
    addresses_t addresses;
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
        key = { MATCH_FIELDS(std, meta.flow, meta.addresses) }
        actions = { allow; deny; }
        default_action = allow();
        counters = hits;
        size = 1024;
    }

    apply {
        std.egress_spec = 3 - std.ingress_port;
        if (std.ingress_port == 0 || std.ingress_port > 2 || std.parser_error != error.NoError) {
            mark_to_drop(std);
        } else if (meta.flow.is_ip == 1 && !IS_DISCOVERY(frame, meta.flow)) {
            SplitAddresses.apply(meta.flow, meta.addresses);
            acl.apply();
        }
    }
}

control FirewallEgress(inout frame_t frame, inout metadata_t meta, inout standard_metadata_t std) { apply {} }
control NoChecksum(inout frame_t frame, inout metadata_t meta) { apply {} }
control FirewallDeparser(packet_out packet, in frame_t frame) { apply { packet.emit(frame); } }

V1Switch(FirewallParser(), NoChecksum(), FirewallIngress(), FirewallEgress(), NoChecksum(), FirewallDeparser()) main;
