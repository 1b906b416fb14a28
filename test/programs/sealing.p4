// Takes a checksum over a field and then a whole header, as UDP's is over a pseudo-header and added headers.
#include <core.p4>
#include <v1model.p4>

header ethernet_t { bit<96> addresses; bit<16> type; }
header seal_t { bit<16> sum; }
header note_t { bit<32> word; }

struct headers_t { ethernet_t ethernet; seal_t seal; note_t note; }
struct metadata_t {}

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.ethernet);
        packet.extract(hdr.seal);
        packet.extract(hdr.note);
        transition accept;
    }
}

control Verify(inout headers_t hdr, inout metadata_t meta) { apply {} }

control TestIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply { std.egress_spec = 3 - std.ingress_port; }
}

control TestEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) { apply {} }

control Update(inout headers_t hdr, inout metadata_t meta) {
    apply { update_checksum(hdr.seal.isValid(), {hdr.ethernet.type, hdr.note}, hdr.seal.sum, HashAlgorithm.csum16); }
}

control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(Parse(), Verify(), TestIngress(), TestEgress(), Update(), Deparse()) main;
