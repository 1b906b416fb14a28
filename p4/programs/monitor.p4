// Passes every frame between ports 1 and 2, unchanged, and counts it by kind, by size, and in the
// highest-priority entry of `flows` that it matches.
#include <core.p4>
#include <v1model.p4>
#include "include/flow.p4"
#include "include/match.p4"
#include "include/conversation.p4"

struct metadata_t {
    flow_t      flow;
    addresses_t addresses;
}

parser MonitorParser(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        ConversationParser.apply(packet, hdr, meta.flow);
        transition accept;
    }
}

control MonitorIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    direct_counter(CounterType.packets_and_bytes) hits;
    // Indexed by the port on which a frame came in.
    counter(3, CounterType.packets_and_bytes) received;
    counter(3, CounterType.packets_and_bytes) ipv4;
    counter(3, CounterType.packets_and_bytes) ipv6;
    counter(3, CounterType.packets_and_bytes) arp;
    counter(3, CounterType.packets_and_bytes) multicast;
    counter(3, CounterType.packets_and_bytes) broadcast;
    counter(3, CounterType.packets_and_bytes) fragments;
    counter(3, CounterType.packets_and_bytes) malformed;
    counter(3, CounterType.packets_and_bytes) tcp_syn;
    counter(3, CounterType.packets_and_bytes) tcp_fin;
    counter(3, CounterType.packets_and_bytes) tcp_rst;
    // Indexed by IP protocol.
    counter(256, CounterType.packets_and_bytes) protocols;
    // Frames of up to 64, 127, 255, 511, 1023 and 1518 bytes, and longer ones.
    counter(7, CounterType.packets_and_bytes) sizes;

    action watch() { hits.count(); }

    table flows {
        key = { MATCH_FIELDS(std, meta.flow, meta.addresses) }
        actions = { watch; @defaultonly NoAction; }
        const default_action = NoAction();
        counters = hits;
        size = 1024;
    }

    apply {
        if (std.ingress_port == 0 || std.ingress_port > 2) {
            mark_to_drop(std);
            return;
        }
        std.egress_spec = 3 - std.ingress_port;
        bit<32> port = (bit<32>) std.ingress_port;
        received.count(port);

        bit<32> bytes = std.packet_length;
        if (bytes <= 64) sizes.count(0);
        else if (bytes <= 127) sizes.count(1);
        else if (bytes <= 255) sizes.count(2);
        else if (bytes <= 511) sizes.count(3);
        else if (bytes <= 1023) sizes.count(4);
        else if (bytes <= 1518) sizes.count(5);
        else sizes.count(6);

        if (hdr.frame.ethernet.isValid() && hdr.frame.ethernet.dst[40:40] == 1) {
            if (hdr.frame.ethernet.dst == 0xffffffffffff) broadcast.count(port);
            else multicast.count(port);
        }
        if (meta.flow.ether_type == ETHER_IPV4) ipv4.count(port);
        else if (meta.flow.ether_type == ETHER_IPV6) ipv6.count(port);
        else if (meta.flow.ether_type == ETHER_ARP) arp.count(port);

        if (std.parser_error != error.NoError) malformed.count(port);
        if (meta.flow.is_ip == 1) protocols.count((bit<32>) meta.flow.protocol);
        if (meta.flow.is_fragment == 1) fragments.count(port);
        if (hdr.tcp.isValid()) {
            if (hdr.tcp.syn == 1) tcp_syn.count(port);
            if (hdr.tcp.fin == 1) tcp_fin.count(port);
            if (hdr.tcp.rst == 1) tcp_rst.count(port);
        }

        SplitAddresses.apply(meta.flow, meta.addresses);
        flows.apply();
    }
}

control MonitorEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) { apply {} }
control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
control MonitorDeparser(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(MonitorParser(), NoChecksum(), MonitorIngress(), MonitorEgress(), NoChecksum(), MonitorDeparser()) main;
