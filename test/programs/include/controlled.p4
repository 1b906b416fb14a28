// A program that works with a controller of its own. A frame's first byte says what to do with it, and its second
// gives a port, a group or a session. Ingress writes the port that it came from into the next two.
// The file that includes this defines CPU_PORT, and may define HAS_HEADERS and HAS_REGISTER.
#include <core.p4>
#include <v1model.p4>

enum bit<8> Order { FORWARD = 0, PUNT = 1, COPY = 2, FLOOD = 3, DIGEST = 4, LOOK_UP = 5, BARE = 6, STRAY = 7 }

const bit<8> KEPT = 1;
const bit<32> INGRESS_CLONE = 1;
const bit<32> COPIED_BYTES = 10;

#ifdef HAS_HEADERS
@controller_header("packet_in")  header packet_in_t  { bit<9> ingress_port; bit<7> reason; }
@controller_header("packet_out") header packet_out_t { bit<9> egress_port; bit<7> unused; }
#else
header packet_in_t  { bit<9> ingress_port; bit<7> reason; }
header packet_out_t { bit<9> egress_port; bit<7> unused; }
#endif
header request_t { Order order; bit<8> number; bit<16> came_from; bit<32> key; }

struct headers_t { packet_in_t to_cpu; packet_out_t from_cpu; request_t request; }
struct metadata_t { @field_list(KEPT) bit<9> ingress_port; }
struct sighting_t { bit<32> key; bit<9> port; bit<9> verdict; }

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        transition select(std.ingress_port) { CPU_PORT: from_cpu; default: request; }
    }
    state from_cpu { packet.extract(hdr.from_cpu); transition request; }
    state request { packet.extract(hdr.request); transition accept; }
}

control TestIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
#ifdef HAS_REGISTER
    register<bit<32>>(1) seen;
#endif
    action forward(bit<9> port) { std.egress_spec = port; }
    table flows {
        key = { hdr.request.key : exact @name("key"); }
        actions = { forward; NoAction; }
        support_timeout = true;
        size = 16;
    }

    apply {
        std.egress_spec = 2;
        if (!hdr.request.isValid()) return;
#ifdef HAS_REGISTER
        bit<32> count;
        seen.read(count, 0);
        seen.write(0, count + 1);
#endif
        meta.ingress_port = std.ingress_port;
        hdr.request.came_from = (bit<16>) std.ingress_port;
        if (hdr.from_cpu.isValid()) std.egress_spec = hdr.from_cpu.egress_port;
        switch (hdr.request.order) {
            Order.PUNT: { std.egress_spec = CPU_PORT; }
            Order.COPY: { clone_preserving_field_list(CloneType.I2E, (bit<32>) hdr.request.number, KEPT); }
            Order.FLOOD: { std.mcast_grp = (bit<16>) hdr.request.number; }
            Order.DIGEST: { digest<sighting_t>(1, {hdr.request.key, std.ingress_port, std.egress_spec}); }
            Order.LOOK_UP: { flows.apply(); }
            Order.BARE: { std.egress_spec = CPU_PORT; }
            Order.STRAY: { std.egress_spec = 510; }
        }
    }
}

control TestEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        hdr.from_cpu.setInvalid();
        if (!hdr.request.isValid()) return;
        // These leave with only the bytes that follow the request, which may be made to look like anything.
        if (hdr.request.order == Order.BARE || hdr.request.order == Order.STRAY) {
            hdr.request.setInvalid();
            exit;
        }
        if (std.egress_port != CPU_PORT) return;
        hdr.to_cpu = {meta.ingress_port, (bit<7>) (bit<8>) hdr.request.order};
        if (std.instance_type == INGRESS_CLONE) truncate(COPIED_BYTES);
    }
}

control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(Parse(), NoChecksum(), TestIngress(), TestEgress(), NoChecksum(), Deparse()) main;
