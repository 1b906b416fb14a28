// Stacks, unions, varbits, lookahead, advance, value sets and parser errors. Each frame goes to port 1
// behind a report of what the parser found, after the change that its first byte asks for.
#include <core.p4>
#include <v1model.p4>

error { BadTag }

header report_t { bit<8> problem; bit<8> facts; }
header lead_t   { bit<4> change; bit<1> index; bit<3> shape; }
header tag_t    { bit<7> label; bit<1> last; }
header short_t  { bit<8> value; }
header long_t   { bit<24> value; }
header blob_t   { bit<4> kind; bit<4> length; varbit<32> data; }
header_union either_t { short_t small; long_t large; }

struct headers_t {
    report_t    report;
    lead_t      lead;
    tag_t[3]    tags;
    tag_t[3]    spare;
    either_t    either;
    either_t[2] several;
    blob_t      blob;
    blob_t      twin;
}
struct metadata_t { bit<8> peeked; }

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    value_set<bit<3>>(4) extra_shapes;

    state start {
        packet.extract(hdr.lead);
        transition select(hdr.lead.shape) {
            extra_shapes: tag;
            0 &&& 6: tag;
            2: either;
            3: several;
            4: blob;
            5: skip;
            default: accept;
        }
    }
    state tag {
        packet.extract(hdr.tags.next);
        verify(hdr.tags.last.label != 0x7f, error.BadTag);
        transition select(hdr.tags.last.last) { 0: tag; 1: accept; }
    }
    state either {
        meta.peeked = packet.lookahead<bit<8>>();
        transition select(meta.peeked) { 0 .. 127: small; default: large; }
    }
    state small { packet.extract(hdr.either.small); transition accept; }
    state large { packet.extract(hdr.either.large); transition accept; }
    state several {
        packet.extract(hdr.several[0].small);
        packet.extract(hdr.several[1].large);
        transition accept;
    }
    state blob {
        meta.peeked = packet.lookahead<bit<8>>();
        packet.extract(hdr.blob, 4 * (bit<32>) meta.peeked[3:0]);
        transition accept;
    }
    state skip {
        meta.peeked = packet.lookahead<bit<8>>();
        packet.advance(4 * (bit<32>) meta.peeked[2:0]);
        transition accept;
    }
}

control TestIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        std.egress_spec = 1;
        hdr.report = {0, 0};
        if (std.parser_error == error.PacketTooShort) hdr.report.problem = 1;
        if (std.parser_error == error.StackOutOfBounds) hdr.report.problem = 2;
        if (std.parser_error == error.HeaderTooShort) hdr.report.problem = 3;
        if (std.parser_error == error.ParserInvalidArgument) hdr.report.problem = 4;
        if (std.parser_error == error.BadTag) hdr.report.problem = 5;
        if (!hdr.lead.isValid()) return;

        switch (hdr.lead.change) {
            1: {
                hdr.tags.push_front(1);
                hdr.tags[0] = {0x55, 0};
            }
            2: { hdr.tags.pop_front(2); }
            3: { hdr.spare = hdr.tags; }
            4: { if (hdr.tags[1].isValid()) hdr.tags[hdr.lead.index].label = 0x11; }
            5: {
                hdr.either.large.setValid();
                hdr.either.large.value = 0xabcdef;
            }
            6: { hdr.twin = hdr.blob; }
            7: { hdr.several[0] = hdr.either; }
        }
        if (hdr.tags[1].isValid() && hdr.tags[0] == hdr.tags[1]) hdr.report.facts[0:0] = 1;
        if (hdr.either.isValid()) hdr.report.facts[1:1] = 1;
    }
}

control TestEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) { apply {} }
control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(Parse(), NoChecksum(), TestIngress(), TestEgress(), NoChecksum(), Deparse()) main;
