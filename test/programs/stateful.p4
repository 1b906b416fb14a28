// Registers, counters, meters, random, digests and packet I/O. A frame's first byte picks one and a
// cell of it. The frame goes to port 1 with the result in its next nine bytes.
#include <core.p4>
#include <v1model.p4>

const bit<9> CPU_PORT = 510;

@controller_header("packet_in")  header packet_in_t  { bit<9> ingress_port; bit<7> cell; }
@controller_header("packet_out") header packet_out_t { bit<9> egress_port; bit<7> unused; }
header request_t { bit<1> unused; bit<3> choice; bit<1> spare; bit<3> cell; bit<72> value; }

struct headers_t { packet_in_t to_cpu; packet_out_t from_cpu; request_t request; }
struct metadata_t { bit<3> cell; bit<72> value; }
struct sighting_t { bit<3> cell; bit<72> value; }

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        transition select(std.ingress_port) { CPU_PORT: from_cpu; default: request; }
    }
    state from_cpu { packet.extract(hdr.from_cpu); transition accept; }
    state request { packet.extract(hdr.request); transition accept; }
}

control TestIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    // Cells 6 and 7 are past the end.
    register<bit<12>>(6) narrow_sums;
    register<bit<72>>(6) wide_sums;
    counter(6, CounterType.packets_and_bytes) seen;
    meter(6, MeterType.packets) limits;

    apply {
        std.egress_spec = 1;
        if (hdr.from_cpu.isValid()) {
            std.egress_spec = hdr.from_cpu.egress_port;
            hdr.from_cpu.setInvalid();
        }
        if (!hdr.request.isValid()) return;
        bit<32> cell = (bit<32>) hdr.request.cell;
        switch (hdr.request.choice) {
            0: {
                bit<12> sum = 0;
                if (cell < 6) narrow_sums.read(sum, cell);
                sum = sum + (bit<12>) hdr.request.value;
                narrow_sums.write(cell, sum);
                hdr.request.value = (bit<72>) sum;
            }
            1: {
                bit<72> sum = 0;
                if (cell < 6) wide_sums.read(sum, cell);
                hdr.request.value = sum + hdr.request.value;
                wide_sums.write(cell, hdr.request.value);
            }
            2: { seen.count(cell); }
            3: { if (cell < 6) limits.execute_meter(cell, hdr.request.value); }
            4: {
                // Only whether it is in range leaves the switch, so that two switches agree.
                bit<8> roll;
                random(roll, 10, 12);
                hdr.request.value = roll >= 10 && roll <= 12 ? 72w1 : 72w0;
            }
            5: {
                meta = {hdr.request.cell, hdr.request.value};
                digest<sighting_t>(1, {meta.cell, meta.value});
            }
            6: {
                hdr.to_cpu = {std.ingress_port, (bit<7>) hdr.request.cell};
                std.egress_spec = CPU_PORT;
            }
        }
    }
}

control TestEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) { apply {} }
control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(Parse(), NoChecksum(), TestIngress(), TestEgress(), NoChecksum(), Deparse()) main;
