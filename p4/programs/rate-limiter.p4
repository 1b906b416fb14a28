// Polices traffic between ports 1 and 2 with token buckets, dropping what exceeds them.
//
// A frame gets the action of the highest-priority entry of `limits` that it matches, or else the
// default, which is to allow it. Entries that name one bucket share it. ARP and neighbour discovery
// are never limited. The buckets are registers, because a byte meter cannot share a switch.
#include <core.p4>
#include <v1model.p4>
#include "include/flow.p4"
#include "include/match.p4"

const bit<16> ETHER_ARP = 0x0806;
const bit<32> BUCKETS = 256;

// A million tokens pay for a bit or a packet, so a rate per second is also tokens per microsecond.
typedef bit<96> tokens_t;
const tokens_t PER_PACKET = 1000000;
const tokens_t PER_BYTE = 8000000;

struct metadata_t {
    flow_t      flow;
    addresses_t addresses;
}

parser LimiterParser(packet_in packet, out frame_t frame, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        FlowParser.apply(packet, frame, meta.flow);
        transition accept;
    }
}

control LimiterIngress(inout frame_t frame, inout metadata_t meta, inout standard_metadata_t std) {
    direct_counter(CounterType.packets_and_bytes) hits;
    // Indexed by bucket.
    counter(BUCKETS, CounterType.packets_and_bytes) passed;
    counter(BUCKETS, CounterType.packets_and_bytes) dropped;
    // What is missing from each bucket, so that a register of zeros starts them full.
    register<tokens_t>(BUCKETS) spent_tokens;
    register<bit<48>>(BUCKETS) refill_times;

    bit<32> index = 0;
    tokens_t rate = 0;
    tokens_t burst = 0;
    tokens_t cost = 0;

    action allow() { hits.count(); }
    action limit_bandwidth(bit<8> bucket, bit<32> kilobitsPerSecond, bit<32> burstBytes) {
        hits.count();
        index = (bit<32>) bucket;
        rate = (tokens_t) kilobitsPerSecond * 1000;
        burst = (tokens_t) burstBytes * PER_BYTE;
        cost = (tokens_t) std.packet_length * PER_BYTE;
    }
    action limit_packets(bit<8> bucket, bit<32> packetsPerSecond, bit<32> burstPackets) {
        hits.count();
        index = (bit<32>) bucket;
        rate = (tokens_t) packetsPerSecond;
        burst = (tokens_t) burstPackets * PER_PACKET;
        cost = PER_PACKET;
    }

    table limits {
        key = { MATCH_FIELDS(std, meta.flow, meta.addresses) }
        actions = { allow; limit_bandwidth; limit_packets; }
        default_action = allow();
        counters = hits;
        size = 1024;
    }

    apply {
        if (std.ingress_port == 0 || std.ingress_port > 2) {
            mark_to_drop(std);
            return;
        }
        std.egress_spec = 3 - std.ingress_port;
        if (meta.flow.ether_type == ETHER_ARP || IS_DISCOVERY(frame, meta.flow)) return;
        SplitAddresses.apply(meta.flow, meta.addresses);
        limits.apply();
        if (cost == 0) return;

        tokens_t spent;
        bit<48> refilled;
        spent_tokens.read(spent, index);
        refill_times.read(refilled, index);
        // An edit may have made the bucket smaller.
        if (spent > burst) spent = burst;
        // Packets that took different ways here can come out of the order of their timestamps.
        if (std.ingress_global_timestamp > refilled) {
            tokens_t earned = (tokens_t) (std.ingress_global_timestamp - refilled) * rate;
            spent = spent > earned ? spent - earned : 0;
            refill_times.write(index, std.ingress_global_timestamp);
        }
        if (spent + cost <= burst) {
            spent = spent + cost;
            passed.count(index);
        } else {
            dropped.count(index);
            mark_to_drop(std);
        }
        spent_tokens.write(index, spent);
    }
}

control LimiterEgress(inout frame_t frame, inout metadata_t meta, inout standard_metadata_t std) { apply {} }
control NoChecksum(inout frame_t frame, inout metadata_t meta) { apply {} }
control LimiterDeparser(packet_out packet, in frame_t frame) { apply { packet.emit(frame); } }

V1Switch(LimiterParser(), NoChecksum(), LimiterIngress(), LimiterEgress(), NoChecksum(), LimiterDeparser()) main;
