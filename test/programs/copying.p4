// Multicast, clones, resubmit and recirculate. The bits of a frame's first byte ask for them, and its
// second names the group and the session. Each copy leaves behind a report of its metadata.
#include <core.p4>
#include <v1model.p4>

const bit<8> KEPT = 1;
const bit<32> NORMAL = 0;

header report_t {
    bit<8> instance_type;
    bit<8> entered_as;
    bit<8> ingress_port;
    bit<8> instance;
    bit<8> length;
    bit<8> kept;
    bit<8> lost;
}
header request_t {
    bit<2> unused;
    bit<1> drop;
    bit<1> again;
    bit<1> retry;
    bit<1> egress_clone;
    bit<1> ingress_clone;
    bit<1> multicast;
    bit<6> spare;
    bit<2> id;
    // Ingress adds 1 to this, and egress 16.
    bit<8> marks;
}

struct headers_t { report_t report; request_t request; }
struct metadata_t {
    @field_list(KEPT) bit<8> kept;
    bit<8> lost;
    bit<8> entered_as;
}

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.request);
        transition accept;
    }
}

control TestIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        std.egress_spec = 1;
        if (!hdr.request.isValid()) return;
        hdr.request.marks = hdr.request.marks + 1;
        meta = {meta.kept + 1, meta.lost + 1, (bit<8>) std.instance_type};
        if (std.instance_type != NORMAL) return;
        if (hdr.request.drop == 1) mark_to_drop(std);
        if (hdr.request.multicast == 1) std.mcast_grp = (bit<16>) hdr.request.id;
        if (hdr.request.ingress_clone == 1) clone_preserving_field_list(CloneType.I2E, (bit<32>) hdr.request.id, KEPT);
        if (hdr.request.retry == 1) resubmit_preserving_field_list(KEPT);
    }
}

control TestEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        if (!hdr.request.isValid()) return;
        hdr.request.marks = hdr.request.marks + 16;
        bool is_original = std.instance_type == NORMAL && meta.entered_as == 0;
        if (is_original && hdr.request.egress_clone == 1) {
            clone_preserving_field_list(CloneType.E2E, (bit<32>) hdr.request.id, KEPT);
        }
        if (is_original && hdr.request.again == 1) {
            recirculate_preserving_field_list(KEPT);
        } else {
            hdr.report = {
                (bit<8>) std.instance_type, meta.entered_as, (bit<8>) std.ingress_port, (bit<8>) std.egress_rid,
                (bit<8>) std.packet_length, meta.kept, meta.lost
            };
        }
    }
}

control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(Parse(), NoChecksum(), TestIngress(), TestEgress(), NoChecksum(), Deparse()) main;
