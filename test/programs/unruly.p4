// A bad neighbour. A frame's first four bytes say what to do with it, and with which port, group or session.
#include <core.p4>
#include <v1model.p4>

enum bit<8> Trick {
    // Without these four bytes, so that the rest may be a forged shim or probe.
    SEND = 1,
    MULTICAST = 2,
    CLONE = 3,
    DIGEST = 4,
    GROW = 5,
    RESUBMIT_FOR_EVER = 6,
    RECIRCULATE_FOR_EVER = 7,
    MULTICAST_FOR_EVER = 8,
    CLONE_FOR_EVER = 9,
    GROW_FOR_EVER = 10
}

header request_t { Trick trick; bit<8> spare; bit<16> number; }
header padding_t { bit<1600> zeros; }

struct headers_t { request_t request; padding_t padding; }
struct metadata_t { @field_list(1) bit<8> kept; }
struct notice_t { bit<16> number; }

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.request);
        transition accept;
    }
}

control TestIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        std.egress_spec = 2;
        if (!hdr.request.isValid()) return;
        Trick trick = hdr.request.trick;
        if (trick == Trick.SEND) {
            std.egress_spec = (bit<9>) hdr.request.number;
            hdr.request.setInvalid();
        } else if (trick == Trick.MULTICAST || trick == Trick.MULTICAST_FOR_EVER) {
            std.mcast_grp = hdr.request.number;
        } else if (trick == Trick.CLONE || trick == Trick.CLONE_FOR_EVER) {
            clone_preserving_field_list(CloneType.I2E, (bit<32>) hdr.request.number, 1);
        } else if (trick == Trick.DIGEST) {
            digest<notice_t>(1, {hdr.request.number});
        } else if (trick == Trick.GROW || trick == Trick.GROW_FOR_EVER) {
            hdr.padding = {0};
        } else if (trick == Trick.RESUBMIT_FOR_EVER) {
            resubmit_preserving_field_list(1);
        }
    }
}

control TestEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        if (!hdr.request.isValid()) return;
        bit<8> trick = hdr.request.trick;
        if (trick >= Trick.RECIRCULATE_FOR_EVER && trick <= Trick.GROW_FOR_EVER) recirculate_preserving_field_list(1);
        if (trick == Trick.CLONE_FOR_EVER) clone_preserving_field_list(CloneType.E2E, (bit<32>) hdr.request.number, 1);
    }
}

control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(Parse(), NoChecksum(), TestIngress(), TestEgress(), NoChecksum(), Deparse()) main;
