// Registers of many widths, in ingress and egress. A frame names an index after its Ethernet header, and leaves by
// the other port with what each register has there and the time. It also adds 1 to that cell of `seen`.
#include <core.p4>
#include <v1model.p4>

header ethernet_t { bit<48> dst; bit<48> src; bit<16> ether_type; }
header report_t {
    bit<32> index;
    bit<6> unused; bit<1> flag; bit<9> small;
    bit<64> seen; bit<384> wide; int<16> offset; bit<32> stamp;
    bit<48> ingress_time; bit<48> egress_time;
}

struct headers_t { ethernet_t ethernet; report_t report; }
struct metadata_t {}

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start { packet.extract(hdr.ethernet); packet.extract(hdr.report); transition accept; }
}

control CellsIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    register<bit<1>>(40) flags;
    register<bit<9>>(40) small;
    register<bit<64>>(40) seen;
    register<bit<384>>(40) wide;
    register<int<16>>(4) offsets;

    apply {
        std.egress_spec = 3 - std.ingress_port;
        if (!hdr.report.isValid()) return;
        flags.read(hdr.report.flag, hdr.report.index);
        small.read(hdr.report.small, hdr.report.index);
        seen.read(hdr.report.seen, hdr.report.index);
        seen.write(hdr.report.index, hdr.report.seen + 1);
        wide.read(hdr.report.wide, hdr.report.index);
        offsets.read(hdr.report.offset, hdr.report.index);
        hdr.report.ingress_time = std.ingress_global_timestamp;
    }
}

control CellsEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    // When it is full, it is read in several parts.
    register<bit<32>>(200000) stamps;

    apply {
        if (!hdr.report.isValid()) return;
        stamps.read(hdr.report.stamp, hdr.report.index);
        hdr.report.egress_time = std.egress_global_timestamp;
    }
}

control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(Parse(), NoChecksum(), CellsIngress(), CellsEgress(), NoChecksum(), Deparse()) main;
