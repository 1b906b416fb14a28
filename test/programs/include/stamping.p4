// A wire between ports 1 and 2 that stamps each packet with what the NF knows, so that a test can see its state.
// A packet is an untagged IPv4 frame whose flow is its source port. The stamp lies where a TCP payload would start.
#include <core.p4>
#include <v1model.p4>

header front_t {
    bit<272> ethernet_and_ip;
    bit<16>  flow;
    bit<144> rest_of_tcp;
}
header stamp_t {
    // How many packets of this flow ingress has seen, and egress, this one included.
    bit<32> in_count;
    bit<32> out_count;
    // The NF's clock in ingress and in egress.
    bit<48> in_time;
    bit<48> out_time;
    bit<8>  version;
}
struct headers_t {
    front_t front;
    stamp_t stamp;
}
struct metadata_t {}

parser StampParser(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.front);
        packet.extract(hdr.stamp);
        transition accept;
    }
}

control StampIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    register<bit<32>>(FLOWS) seen;
    // It is as wide as the version says, so an update cannot carry it.
    register<bit<(8 * VERSION)>>(1) last_flow;
    counter(1, CounterType.packets_and_bytes) stamped;

    apply {
        std.egress_spec = 3 - std.ingress_port;
        if (!hdr.stamp.isValid()) return;
        seen.read(hdr.stamp.in_count, (bit<32>) hdr.front.flow);
        hdr.stamp.in_count = hdr.stamp.in_count + 1;
        seen.write((bit<32>) hdr.front.flow, hdr.stamp.in_count);
        last_flow.write(0, (bit<(8 * VERSION)>) hdr.front.flow);
        hdr.stamp.in_time = std.ingress_global_timestamp;
        hdr.stamp.version = VERSION;
        stamped.count(0);
    }
}

control StampEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    register<bit<32>>(FLOWS) sent;

    apply {
        if (!hdr.stamp.isValid()) return;
        sent.read(hdr.stamp.out_count, (bit<32>) hdr.front.flow);
        hdr.stamp.out_count = hdr.stamp.out_count + 1;
        sent.write((bit<32>) hdr.front.flow, hdr.stamp.out_count);
        hdr.stamp.out_time = std.egress_global_timestamp;
    }
}

control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
control StampDeparser(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(StampParser(), NoChecksum(), StampIngress(), StampEgress(), NoChecksum(), StampDeparser()) main;
