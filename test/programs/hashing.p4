// Every hash of v1model, and checksums. A frame starts with a checksum and nine bytes, and goes to
// port 1 behind their hashes.
#include <core.p4>
#include <v1model.p4>

header hashes_t {
    bit<32> crc32;
    bit<32> crc32_custom;
    bit<16> crc16;
    bit<16> crc16_custom;
    bit<16> csum16;
    bit<16> xor16;
    bit<64> identity;
    bit<8>  ranged;
    bit<8>  checksum_error;
    bit<16> with_payload;
}
// The fields do not fall on bytes, so they must be packed to be hashed.
header data_t { bit<16> checksum; bit<3> head; bit<60> middle; bit<9> tail; }

struct headers_t { hashes_t hashes; data_t data; }
struct metadata_t {}

#define DATA {hdr.data.head, hdr.data.middle, hdr.data.tail}

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.data);
        transition accept;
    }
}

control Verify(inout headers_t hdr, inout metadata_t meta) {
    apply { verify_checksum(hdr.data.isValid(), DATA, hdr.data.checksum, HashAlgorithm.csum16); }
}

control TestIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        std.egress_spec = 1;
        if (!hdr.data.isValid()) return;
        hdr.hashes.setValid();
        hash(hdr.hashes.crc32, HashAlgorithm.crc32, 1w0, DATA, 33w0x100000000);
        hash(hdr.hashes.crc32_custom, HashAlgorithm.crc32_custom, 1w0, DATA, 33w0x100000000);
        hash(hdr.hashes.crc16, HashAlgorithm.crc16, 1w0, DATA, 17w0x10000);
        hash(hdr.hashes.crc16_custom, HashAlgorithm.crc16_custom, 1w0, DATA, 17w0x10000);
        hash(hdr.hashes.csum16, HashAlgorithm.csum16, 1w0, DATA, 17w0x10000);
        hash(hdr.hashes.xor16, HashAlgorithm.xor16, 1w0, DATA, 17w0x10000);
        hash(hdr.hashes.identity, HashAlgorithm.identity, 1w0, DATA, 64w0xffffffffffffffff);
        hash(hdr.hashes.ranged, HashAlgorithm.crc16, 8w100, DATA, 8w7);
        hdr.hashes.checksum_error = (bit<8>) std.checksum_error;
    }
}

control TestEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) { apply {} }

control Update(inout headers_t hdr, inout metadata_t meta) {
    apply {
        update_checksum(hdr.data.isValid(), DATA, hdr.data.checksum, HashAlgorithm.csum16);
        update_checksum_with_payload(hdr.data.isValid(), {hdr.data.checksum}, hdr.hashes.with_payload,
                                     HashAlgorithm.csum16);
    }
}

control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(Parse(), Verify(), TestIngress(), TestEgress(), Update(), Deparse()) main;
