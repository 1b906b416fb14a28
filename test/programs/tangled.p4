// Multicast, clones, resubmit and recirculate in a program with registers. The bits of a frame's first byte ask for
// them, and its second names the group and the session. Passes may run in any order and leave the same registers.
#include <core.p4>
#include <v1model.p4>

const bit<8> KEPT = 1;
const bit<32> NORMAL = 0;

header request_t {
    bit<2> unused;
    bit<1> drop;
    bit<1> again;
    bit<1> retry;
    bit<1> egress_clone;
    bit<1> ingress_clone;
    bit<1> multicast;
    bit<6> cell;
    bit<2> id;
}
header report_t {
    bit<8> number;
    bit<8> instance_type;
    bit<8> entered_as;
    bit<8> ingress_port;
    bit<8> instance;
    bit<8> length;
}

struct headers_t { report_t report; request_t request; }
struct metadata_t {
    // How many frames had come from the wire, this one included.
    @field_list(KEPT) bit<8> number;
    bit<8> entered_as;
}

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.request);
        transition accept;
    }
}

control TestIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    register<bit<8>>(1) arrivals;
    // By instance type.
    register<bit<32>>(8) passes;

    apply {
        std.egress_spec = 1;
        if (!hdr.request.isValid()) return;
        bit<32> sum;
        passes.read(sum, std.instance_type);
        passes.write(std.instance_type, sum + std.packet_length);
        meta.entered_as = (bit<8>) std.instance_type;
        if (std.instance_type != NORMAL) return;
        arrivals.read(meta.number, 0);
        meta.number = meta.number + 1;
        arrivals.write(0, meta.number);
        if (hdr.request.drop == 1) mark_to_drop(std);
        if (hdr.request.multicast == 1) std.mcast_grp = (bit<16>) hdr.request.id;
        if (hdr.request.ingress_clone == 1) clone_preserving_field_list(CloneType.I2E, (bit<32>) hdr.request.id, KEPT);
        if (hdr.request.retry == 1) resubmit_preserving_field_list(KEPT);
    }
}

control TestEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    register<bit<32>>(64) copies;

    apply {
        if (!hdr.request.isValid()) return;
        @atomic {
            bit<32> sum;
            copies.read(sum, (bit<32>) hdr.request.cell);
            copies.write((bit<32>) hdr.request.cell, sum + (std.instance_type << 16) + (bit<32>) meta.number);
        }
        bool is_original = std.instance_type == NORMAL && meta.entered_as == 0;
        if (is_original && hdr.request.egress_clone == 1) {
            clone_preserving_field_list(CloneType.E2E, (bit<32>) hdr.request.id, KEPT);
        }
        if (is_original && hdr.request.again == 1) {
            recirculate_preserving_field_list(KEPT);
        } else {
            hdr.report = {
                meta.number, (bit<8>) std.instance_type, meta.entered_as, (bit<8>) std.ingress_port,
                (bit<8>) std.egress_rid, (bit<8>) std.packet_length
            };
        }
    }
}

control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(Parse(), NoChecksum(), TestIngress(), TestEgress(), NoChecksum(), Deparse()) main;
