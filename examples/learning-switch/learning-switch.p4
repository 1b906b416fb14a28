// An Ethernet switch that tells its controller of each source address that is new, or on a new port.
#include <core.p4>
#include <v1model.p4>

// The multicast group that has every port. switch.yaml makes it.
const bit<16> FLOOD = 1;

header ethernet_t { bit<48> dst; bit<48> src; bit<16> type; }
struct headers_t { ethernet_t ethernet; }
struct metadata_t { bool is_known; }
struct sighting_t { bit<48> address; bit<9> port; }

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.ethernet);
        transition accept;
    }
}

control Learn(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    action expect(bit<9> port) { meta.is_known = port == std.ingress_port; }
    table sources {
        key = { hdr.ethernet.src : exact; }
        actions = { expect; NoAction; }
        support_timeout = true;
        size = 1024;
    }

    action forward(bit<9> port) { std.egress_spec = port; }
    action flood() { std.mcast_grp = FLOOD; }
    table destinations {
        key = { hdr.ethernet.dst : exact; }
        actions = { forward; flood; }
        const default_action = flood;
        size = 1024;
    }

    apply {
        meta.is_known = false;
        sources.apply();
        // A group address is never a station's.
        if (!meta.is_known && hdr.ethernet.src[40:40] == 0) {
            digest<sighting_t>(0, { hdr.ethernet.src, std.ingress_port });
        }
        destinations.apply();
    }
}

control Prune(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        if (std.egress_port == std.ingress_port) mark_to_drop(std);
    }
}

control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(Parse(), NoChecksum(), Learn(), Prune(), NoChecksum(), Deparse()) main;
