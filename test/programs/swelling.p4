// Pads a frame on each pass, and sends it to port 255. Its first byte says how many times to recirculate it first.
#include <core.p4>
#include <v1model.p4>

header request_t { bit<8> laps; }
header padding_t { bit<1600> zeros; }

struct headers_t { request_t request; padding_t padding; }
struct metadata_t { @field_list(1) bit<8> kept; }

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.request);
        transition accept;
    }
}

control TestIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        hdr.padding = {0};
        std.egress_spec = hdr.request.laps == 0 ? 9w255 : 9w2;
    }
}

control TestEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        if (hdr.request.laps == 0) return;
        hdr.request.laps = hdr.request.laps - 1;
        recirculate_preserving_field_list(1);
    }
}

control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(Parse(), NoChecksum(), TestIngress(), TestEgress(), NoChecksum(), Deparse()) main;
