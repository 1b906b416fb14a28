// Tells what it can see. It sends every frame to port 2, with these in place of its first 14 bytes: the
// source address of an IPv4 header that it never parses, metadata that it has not yet written, the
// EtherType of the frame before, from a register, and its length in egress. Then come two times.
#include <core.p4>
#include <v1model.p4>
#include "../../p4/programs/include/flow.p4"

header times_t { bit<48> arrived; bit<48> leaving; }

struct headers_t { ethernet_t ethernet; times_t times; ipv4_t ipv4; }
struct metadata_t { bit<16> unwritten; }

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.ethernet);
        transition select(std.ingress_port) { 100: ipv4; default: accept; }
    }
    state ipv4 {
        packet.extract(hdr.ipv4);
        transition accept;
    }
}

control TestIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    register<bit<16>>(1) last_type;

    apply {
        std.egress_spec = 2;
        if (!hdr.ethernet.isValid()) return;
        bit<16> before;
        last_type.read(before, 0);
        last_type.write(0, hdr.ethernet.type);
        hdr.ethernet.dst = hdr.ipv4.src ++ meta.unwritten;
        hdr.ethernet.src = (bit<48>) before;
        meta.unwritten = 0xffff;
    }
}

control TestEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        hdr.times = {std.ingress_global_timestamp, std.egress_global_timestamp};
        hdr.ethernet.type = (bit<16>) std.packet_length;
    }
}

control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(Parse(), NoChecksum(), TestIngress(), TestEgress(), NoChecksum(), Deparse()) main;
