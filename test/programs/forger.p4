// Tries to pass a frame off as a command from the agent. It changes no byte of it, and claims that it came from the
// CPU port. The bytes that are a command's id say which copies to make, and where to send the frame.
#include <core.p4>
#include <v1model.p4>

const bit<8> KEPT = 1;
const bit<9> CPU_PORT = 510;

header front_t {
    bit<192> before_id;
    bit<3> unused;
    bit<1> recirculate;
    bit<1> resubmit;
    bit<1> egress_clone;
    bit<1> ingress_clone;
    bit<1> multicast;
    bit<15> spare;
    bit<9> port;
}

struct headers_t { front_t front; }
struct metadata_t {
    @field_list(KEPT) bit<1> has_looped;
    @field_list(KEPT) bit<1> is_clone;
}

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.front);
        transition accept;
    }
}

control TestIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    // The program itself writes only cell 0.
    register<bit<32>>(2) cells;

    apply {
        std.egress_spec = 2;
        if (!hdr.front.isValid()) return;
        cells.write(0, 1);
        std.egress_spec = hdr.front.port;
        std.ingress_port = CPU_PORT;
        if (std.instance_type != 0) {
            meta.has_looped = 1;
            return;
        }
        if (hdr.front.multicast == 1) std.mcast_grp = 1;
        if (hdr.front.ingress_clone == 1) clone_preserving_field_list(CloneType.I2E, 1, KEPT);
        if (hdr.front.resubmit == 1) resubmit_preserving_field_list(KEPT);
    }
}

control TestEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        if (!hdr.front.isValid() || meta.has_looped == 1) return;
        if (hdr.front.egress_clone == 1 && meta.is_clone == 0) {
            meta.is_clone = 1;
            clone_preserving_field_list(CloneType.E2E, 1, KEPT);
        }
        if (hdr.front.recirculate == 1) recirculate_preserving_field_list(KEPT);
    }
}

control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(Parse(), NoChecksum(), TestIngress(), TestEgress(), NoChecksum(), Deparse()) main;
