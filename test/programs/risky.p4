// Ordinary P4 that aborts BMv2 for some frames when it runs alone. Every frame goes to port 2 with its results filled in.
#include <core.p4>
#include <v1model.p4>

error { Odd, Large }

header request_t {
    bit<8> index;
    bit<8> skipped;
    bit<8> key;
}
header item_t { bit<8> value; }
header option_t { varbit<16> bytes; }
header result_t {
    bit<8> item;
    bit<8> fault;
    bit<8> marks;
}

struct headers_t { result_t result; request_t request; item_t[3] items; option_t option; option_t spare; }
struct metadata_t { error fault; }

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.request);
        packet.extract(hdr.items.next);
        packet.extract(hdr.items.next);
        packet.extract(hdr.items.next);
        packet.advance(8 * (bit<32>) hdr.request.skipped);
        meta.fault = error.Large;
        transition select(hdr.request.key[0:0]) { 1: odd; default: check; }
    }
    state odd {
        meta.fault = error.Odd;
        transition check;
    }
    state check {
        verify(hdr.request.key < 128, meta.fault);
        transition select(hdr.request.key) { 4: option; default: accept; }
    }
    state option {
        packet.extract(hdr.option, 8);
        transition accept;
    }
}

control TestIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    action_profile(16) marking;

    action mark(bit<8> amount) { hdr.result.marks = hdr.result.marks + amount; }
    table first {
        key = { hdr.request.key : exact @name("key"); }
        actions = { mark; NoAction; }
        implementation = marking;
    }
    table second {
        key = { hdr.request.key : exact @name("key"); }
        actions = { mark; NoAction; }
        implementation = marking;
    }

    apply {
        std.egress_spec = 2;
        if (!hdr.items[2].isValid()) return;
        hdr.result = {0, 0, 0};
        hdr.result.item = hdr.items[hdr.request.index].value;
        if (std.parser_error == error.Odd) hdr.result.fault = 1;
        if (std.parser_error == error.Large) hdr.result.fault = 2;
        hdr.spare.bytes = hdr.option.bytes;
        first.apply();
        second.apply();
    }
}

control TestEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) { apply {} }
control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(Parse(), NoChecksum(), TestIngress(), TestEgress(), NoChecksum(), Deparse()) main;
