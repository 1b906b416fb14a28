// Truncates in ingress, in egress or in both, among every kind of copy. The bits of a frame's first byte ask for these.
#include <core.p4>
#include <v1model.p4>

const bit<8> KEPT = 1;
const bit<32> NORMAL = 0;

header request_t {
    bit<1> cut_in_ingress;
    bit<1> cut_in_egress;
    bit<1> cut_copies;
    bit<1> again;
    bit<1> retry;
    bit<1> egress_clone;
    bit<1> ingress_clone;
    bit<1> multicast;
    bit<2> spare;
    bit<2> key;
    bit<2> port;
    bit<2> id;
    bit<4> ingress_bytes;
    bit<4> egress_bytes;
}
header report_t { bit<8> instance_type; bit<8> length; }

struct headers_t { report_t report; request_t request; }
struct metadata_t { @field_list(KEPT) bit<1> is_copy; }

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.request);
        transition accept;
    }
}

control TestIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    action cut(bit<32> bytes) { truncate(bytes); }
    table lengths {
        key = { hdr.request.key : exact; }
        actions = { cut; NoAction; }
    }

    apply {
        std.egress_spec = 1;
        if (!hdr.request.isValid()) return;
        std.egress_spec = (bit<9>) hdr.request.port + 1;
        if (meta.is_copy == 1) return;
        if (hdr.request.cut_in_ingress == 1) truncate((bit<32>) hdr.request.ingress_bytes + 1);
        if (hdr.request.spare == 0) lengths.apply();
        if (hdr.request.multicast == 1) std.mcast_grp = (bit<16>) hdr.request.id;
        if (hdr.request.ingress_clone == 1) clone_preserving_field_list(CloneType.I2E, (bit<32>) hdr.request.id, KEPT);
        if (hdr.request.retry == 1 && hdr.request.spare == 1) {
            meta.is_copy = 1;
            resubmit_preserving_field_list(KEPT);
        }
    }
}

control TestEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        if (!hdr.request.isValid()) return;
        bool is_original = std.instance_type == NORMAL && meta.is_copy == 0;
        if (is_original ? hdr.request.cut_in_egress == 1 : hdr.request.cut_copies == 1) {
            truncate((bit<32>) hdr.request.egress_bytes + 1);
        }
        if (is_original && hdr.request.egress_clone == 1) {
            clone_preserving_field_list(CloneType.E2E, (bit<32>) hdr.request.id, KEPT);
        }
        if (is_original && hdr.request.again == 1) {
            meta.is_copy = 1;
            recirculate_preserving_field_list(KEPT);
        } else {
            hdr.report = {(bit<8>) std.instance_type, (bit<8>) std.packet_length};
        }
    }
}

control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(Parse(), NoChecksum(), TestIngress(), TestEgress(), NoChecksum(), Deparse()) main;
