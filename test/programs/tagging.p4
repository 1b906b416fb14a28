// Adds a tag to what comes in on a port, or takes it off, and sends the packet on at a priority.
#include <core.p4>
#include <v1model.p4>

const bit<16> TAGGED = 0x88b5;

header ethernet_t { bit<96> addresses; bit<16> type; }
header tag_t { bit<16> inner_type; bit<2048> filling; }

struct headers_t { ethernet_t ethernet; tag_t tag; }
struct metadata_t {}

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.ethernet);
        transition select(hdr.ethernet.type) { TAGGED: tag; default: accept; }
    }
    state tag {
        packet.extract(hdr.tag);
        transition accept;
    }
}

control TestIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    action push(bit<9> port, bit<3> priority) {
        hdr.tag = {hdr.ethernet.type, 0};
        hdr.ethernet.type = TAGGED;
        log_msg("tagged for port {}", {port});
        std.egress_spec = port;
        std.priority = priority;
    }
    action pop(bit<9> port) {
        hdr.ethernet.type = hdr.tag.inner_type;
        hdr.tag.setInvalid();
        std.egress_spec = port;
    }
    table by_port {
        key = { std.ingress_port: exact; }
        actions = { push; pop; }
    }
    apply { by_port.apply(); }
}

control Nothing(inout headers_t hdr, inout metadata_t meta) { apply {} }

control TestEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) { apply {} }

control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(Parse(), Nothing(), TestIngress(), TestEgress(), Nothing(), Deparse()) main;
