// Swaps a frame's value with a cell of a register, and sends the frame to port 2. The frame names the cell, unless a
// table entry for that index names another. p4c stops at 2,048 bits, so tests edit the JSON to try other widths.
#include <core.p4>
#include <v1model.p4>

typedef bit<1000> value_t;

header request_t { bit<112> ethernet; bit<32> index; }
header cell_t { value_t value; }

struct headers_t { request_t request; cell_t cell; }
struct metadata_t {}

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.request);
        packet.extract(hdr.cell);
        transition accept;
    }
}

control TestIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    register<value_t>(77) cells;
    // An index past the end of `cells` falls in the pages of this one.
    register<bit<8>>(45) last_byte;

    action swap_at(bit<32> index) {
        value_t old = 0;
        cells.read(old, index);
        cells.write(index, hdr.cell.value);
        hdr.cell.value = old;
    }
    action swap() { swap_at(hdr.request.index); }
    table aliases {
        key = { hdr.request.index : exact @name("index"); }
        actions = { swap_at; swap; }
        default_action = swap();
    }

    apply {
        std.egress_spec = 2;
        if (!hdr.cell.isValid()) return;
        last_byte.write(44, (bit<8>) hdr.request.index);
        aliases.apply();
    }
}

control TestEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) { apply {} }
control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(Parse(), NoChecksum(), TestIngress(), TestEgress(), NoChecksum(), Deparse()) main;
