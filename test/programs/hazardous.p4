// What no NF may do on a Shared target. A frame goes to port 1, cut to the length in its fifth byte,
// unless its first four ask for something that aborts or hangs BMv2.
#include <core.p4>
#include <v1model.p4>

const bit<32> FAIL_ASSERT = 0xdead0001;
const bit<32> RECIRCULATE_FOR_EVER = 0xdead0002;
const bit<32> PARSE_FOR_EVER = 0xdead0003;
const bit<32> GROW = 0xdead0004;
const bit<32> INDEX_PAST_THE_END = 0xdead0005;

header request_t { bit<32> hazard; bit<8> length; }
header padding_t { bit<2048> zeros; }

struct headers_t { request_t request; padding_t[3] padding; }
struct metadata_t { bit<8> turns; }

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.request);
        transition turn;
    }
    state turn {
        meta.turns = meta.turns + 1;
        transition select(hdr.request.hazard) { PARSE_FOR_EVER: turn; default: accept; }
    }
}

control TestIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        std.egress_spec = 1;
        if (!hdr.request.isValid()) return;
        assert(hdr.request.hazard != FAIL_ASSERT);
        if (hdr.request.hazard == GROW) {
            hdr.padding[0] = {0};
            hdr.padding[1] = {0};
            hdr.padding[2] = {0};
        }
        if (hdr.request.hazard == INDEX_PAST_THE_END) hdr.padding[hdr.request.length].zeros = 1;
        log_msg("cutting to {} bytes", {hdr.request.length});
        truncate((bit<32>) hdr.request.length);
    }
}

control TestEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        if (hdr.request.isValid() && hdr.request.hazard == RECIRCULATE_FOR_EVER) recirculate_preserving_field_list(0);
    }
}

control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(Parse(), NoChecksum(), TestIngress(), TestEgress(), NoChecksum(), Deparse()) main;
