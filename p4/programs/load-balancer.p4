// Spreads the IPv4 TCP and UDP connections of clients, on port 1, over backends, on port 2.
//
// A connection to one of `services` goes to a backend chosen by hash, and stays there when the
// backends change. The backend sees the client's own address, and its replies are given the
// service's. ARP and pings for `virtual_addresses` are answered. Everything else passes unchanged.
#include <core.p4>
#include <v1model.p4>
#include "include/flow.p4"
#include "include/conversation.p4"
#include "include/rewrite.p4"

#define RECORD_BITS 272
#include "include/connections.p4"

// The client is its VLANs, protocol and socket. Both directions show it, so it alone is hashed.
#define RECORD(client, service, backend, macs) (client ++ service ++ backend ++ macs)
#define SERVICE 191:144
#define BACKEND 143:96
#define SERVICE_MAC 95:48
#define BACKEND_MAC 47:0
const record_t BY_CLIENT = RECORD(~80w0, 48w0, 48w0, 96w0);
const record_t BY_SERVICE = RECORD(~80w0, ~48w0, 48w0, 96w0);
const record_t BY_BACKEND = RECORD(~80w0, 48w0, ~48w0, 96w0);

struct metadata_t {
    flow_t         flow;
    conversation_t talk;
    bit<32>        src_addr;
    bit<32>        dst_addr;
}

parser BalancerParser(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        ConversationParser.apply(packet, hdr, meta.flow);
        transition accept;
    }
}

control BalancerIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    direct_counter(CounterType.packets_and_bytes) hits;
    // Indexed by the port on which a packet came in.
    counter(3, CounterType.packets_and_bytes) balanced;
    counter(3, CounterType.packets_and_bytes) bypassed;
    counter(1, CounterType.packets_and_bytes) no_service;
    counter(1, CounterType.packets_and_bytes) fragments;
    counter(1, CounterType.packets_and_bytes) table_full;
    counter(1, CounterType.packets_and_bytes) conflicts;

    bit<48> virtual_mac = 0;
    socket_t backend = 0;
    bit<48> backend_mac = 0;

    action answer_as(bit<48> mac) { virtual_mac = mac; }

    table virtual_addresses {
        key = { meta.dst_addr : exact @name("addr"); }
        actions = { answer_as; @defaultonly NoAction; }
        const default_action = NoAction();
        size = 256;
    }

    action forward_to(bit<32> addr, bit<16> port, bit<48> mac) {
        backend = addr ++ port;
        backend_mac = mac;
    }

    action_selector(HashAlgorithm.crc32, 4096, 16) backends;

    table services {
        key = {
            meta.dst_addr      : exact @name("dstAddr");
            meta.talk.protocol : exact @name("protocol");
            meta.talk.dst_port : exact @name("dstPort");
            meta.src_addr      : selector;
            meta.talk.src_port : selector;
        }
        actions = { forward_to; @defaultonly NoAction; }
        implementation = backends;
        counters = hits;
        size = 256;
    }

#define DROP(reason) { reason.count(0); mark_to_drop(std); return; }

    apply {
        if (std.ingress_port == 0 || std.ingress_port > 2) DROP(no_service)
        std.egress_spec = 3 - std.ingress_port;
        bool is_from_client = std.ingress_port == 1;
        Identify.apply(hdr, meta.flow, meta.talk);
        meta.src_addr = (bit<32>) meta.talk.src;
        meta.dst_addr = hdr.arp.isValid() ? hdr.arp.target : (bit<32>) meta.flow.dst;

        bool is_virtual = false;
        if (is_from_client && (hdr.frame.ipv4.isValid() || IS_ARP_REQUEST(hdr))) {
            is_virtual = virtual_addresses.apply().hit;
        }
        if (is_virtual && (hdr.arp.isValid() || IS_PING(hdr, meta.flow))) {
            Answer.apply(hdr, virtual_mac, std);
            return;
        }

        bool is_candidate = hdr.frame.ipv4.isValid() && std.parser_error == error.NoError && meta.talk.is_known
            && (meta.talk.protocol == IP_TCP || meta.talk.protocol == IP_UDP);
        bool is_service = false;
        if (is_candidate && is_from_client) is_service = services.apply().hit;
        if ((is_virtual || is_service) && meta.flow.is_fragment == 1) DROP(fragments)
        if (is_virtual && !is_service) DROP(no_service)

        socket_t source = SOCKET(meta.talk.src, meta.talk.src_port);
        socket_t destination = SOCKET(meta.talk.dst, meta.talk.dst_port);
        bit<80> client = meta.talk.vlans ++ meta.talk.protocol ++ (is_from_client ? source : destination);
        if (!is_from_client) backend = source;
        record_t wanted = RECORD(client, destination, backend, hdr.frame.ethernet.dst ++ backend_mac);
        bit<48> now = std.ingress_global_timestamp;
        connection_t connection = { false, false, 0, 0, 0 };
        if (is_service || (is_candidate && !is_from_client)) {
            Find.apply(wanted, BY_CLIENT, is_from_client ? BY_SERVICE : BY_BACKEND, now, connection);
        }
        if (!is_service && !connection.is_found) {
            bypassed.count((bit<32>) std.ingress_port);
            return;
        }
        if (meta.flow.is_fragment == 1) DROP(fragments)
        if (meta.talk.is_error && !connection.is_found) DROP(no_service)
        if (!connection.has_cell) DROP(table_full)

        // A client that has had no answer yet is not held to a backend that may have been taken out.
        bool may_move = (meta.talk.is_opening || hdr.udp.isValid()) && !IS_ESTABLISHED(connection.progress);
        if (is_from_client && (!connection.is_found || may_move)) {
            // Replies could not be told apart if one client socket reached a backend through two services.
            connection_t twin;
            Find.apply(wanted, BY_CLIENT, BY_BACKEND, now, twin);
            if (twin.is_found && twin.cell != connection.cell) DROP(conflicts)
            connection.record = wanted;
        }

        if (!meta.talk.is_error) Remember.apply(connection, hdr.tcp, meta.talk, std);
        Rewrite.apply(hdr, !is_from_client, is_from_client ? connection.record[BACKEND] : connection.record[SERVICE]);
        if (is_from_client) hdr.frame.ethernet.dst = connection.record[BACKEND_MAC];
        else hdr.frame.ethernet.src = connection.record[SERVICE_MAC];
        balanced.count((bit<32>) std.ingress_port);
    }
}

control BalancerEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) { apply {} }
control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
control BalancerDeparser(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(BalancerParser(), NoChecksum(), BalancerIngress(), BalancerEgress(), NoChecksum(), BalancerDeparser()) main;
