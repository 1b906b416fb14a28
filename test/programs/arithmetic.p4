// Every operator, at widths on both sides of 32 and 52 bits. A frame holds two operands and a shift,
// and goes to port 1 with the results after them.
#include <core.p4>
#include <v1model.p4>

header operands_t { bit<72> a; bit<72> b; bit<8> shift; }

// The widths of the fields add up to whole bytes for any W.
#define RESULTS(W) \
    header results##W##_t { \
        bit<W> sum; bit<W> difference; bit<W> product; bit<W> mixed; \
        bit<W> left; bit<W> right; bit<W> capped_sum; bit<W> capped_difference; \
        int<W> signed_sum; int<W> signed_product; int<W> negated; int<W> signed_right; \
        int<W> signed_capped_sum; int<W> signed_capped_difference; int<W> signed_least; bit<W> most; \
    }
RESULTS(7)
RESULTS(32)
RESULTS(48)
RESULTS(53)
RESULTS(72)

struct headers_t {
    operands_t   operands;
    results7_t   results7;
    results32_t  results32;
    results48_t  results48;
    results53_t  results53;
    results72_t results72;
}
struct metadata_t {}

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.operands);
        transition accept;
    }
}

#define CALCULATE(W) { \
    bit<W> a = (bit<W>) hdr.operands.a; \
    bit<W> b = (bit<W>) hdr.operands.b; \
    int<W> x = (int<W>) a; \
    int<W> y = (int<W>) b; \
    bit<8> n = hdr.operands.shift; \
    hdr.results##W = { \
        a + b, a - b, a * b, (a & ~b) ^ (a | b >> 3), a << n, a >> n, a |+| b, a |-| b, \
        x + y, x * y, -x, x >> n, x |+| y, x |-| y, x < y ? x : y, a >= b ? a : b \
    }; \
}

control TestIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        std.egress_spec = 1;
        if (hdr.operands.isValid()) {
            CALCULATE(7)
            CALCULATE(32)
            CALCULATE(48)
            CALCULATE(53)
            CALCULATE(72)
        }
    }
}

control TestEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) { apply {} }
control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(Parse(), NoChecksum(), TestIngress(), TestEgress(), NoChecksum(), Deparse()) main;
