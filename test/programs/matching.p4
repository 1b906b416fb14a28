// Every match kind, const entries, an action profile, a selector, direct resources and exit. A frame's
// first byte picks a table, which writes its verdict into the second. It then goes to port 1.
#include <core.p4>
#include <v1model.p4>

header query_t {
    bit<5>   unused;
    bit<3>   choice;
    bit<8>   verdict;
    bit<4>   nibble;
    bit<12>  small;
    bit<128> address;
}

struct headers_t { query_t query; }
struct metadata_t { bit<2> colour; }

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.query);
        transition accept;
    }
}

control TestIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    direct_counter(CounterType.packets_and_bytes) hits;
    direct_meter<bit<2>>(MeterType.packets) rates;

    action answer(bit<8> verdict) { hdr.query.verdict = verdict; }
    action stop() {
        hdr.query.verdict = 0xee;
        exit;
    }
    action police() {
        rates.read(meta.colour);
        hdr.query.verdict = (bit<8>) meta.colour;
    }

    table exacts {
        key = { hdr.query.small : exact @name("small"); hdr.query.isValid() : exact @name("valid"); }
        actions = { answer; @tableonly stop; @defaultonly NoAction; }
        counters = hits;
        size = 4;
    }
    table prefixes {
        key = { hdr.query.address : lpm @name("address"); hdr.query.nibble : exact @name("nibble"); }
        actions = { answer; }
        default_action = answer(0xdd);
        size = 65536;
    }
    table patterns {
        key = {
            hdr.query.address : ternary  @name("address");
            hdr.query.small   : range    @name("small");
            hdr.query.nibble  : optional @name("nibble");
        }
        actions = { answer; NoAction; }
        const default_action = NoAction();
    }
    table fixed {
        key = { hdr.query.small & 0x0ff : ternary @name("small"); }
        actions = { answer; stop; }
        const entries = {
            0x012 &&& 0x0ff : answer(1);
            0x010 &&& 0x0f0 : answer(2);
            0x080 &&& 0x080 : stop();
        }
    }
    table profiled {
        key = { hdr.query.nibble : exact @name("nibble"); }
        actions = { answer; NoAction; }
        @name("profile") implementation = action_profile(16);
    }
    table selected {
        key = { hdr.query.nibble : exact @name("nibble"); hdr.query.small : selector; }
        actions = { answer; NoAction; }
        @name("selector") implementation = action_selector(HashAlgorithm.crc16, 64, 16);
    }
    table policed {
        key = { hdr.query.nibble : exact @name("nibble"); }
        actions = { police; NoAction; }
        meters = rates;
    }

    apply {
        std.egress_spec = 1;
        if (!hdr.query.isValid()) return;
        switch (hdr.query.choice) {
            0: { if (exacts.apply().miss) hdr.query.unused = 1; }
            1: { prefixes.apply(); }
            2: { patterns.apply(); }
            3: { fixed.apply(); }
            4: { profiled.apply(); }
            5: { selected.apply(); }
            6: { policed.apply(); }
        }
        // Shows that nothing took the exit.
        hdr.query.choice = 7;
    }
}

control TestEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) { apply {} }
control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(Parse(), NoChecksum(), TestIngress(), TestEgress(), NoChecksum(), Deparse()) main;
