// Passes every frame between ports 1 and 2, unchanged.
#include <core.p4>
#include <v1model.p4>

struct headers_t {}
struct metadata_t {}

parser WireParser(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start { transition accept; }
}

control WireIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    // Indexed by the port on which a frame came in.
    counter(3, CounterType.packets_and_bytes) received;

    apply {
        if (std.ingress_port == 1 || std.ingress_port == 2) {
            received.count((bit<32>) std.ingress_port);
            std.egress_spec = 3 - std.ingress_port;
        } else {
            mark_to_drop(std);
        }
    }
}

control WireEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) { apply {} }
control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
control WireDeparser(packet_out packet, in headers_t hdr) { apply {} }

V1Switch(WireParser(), NoChecksum(), WireIngress(), WireEgress(), NoChecksum(), WireDeparser()) main;
