// Hides the IPv4 hosts on port 1 behind one public address on port 2.
//
// Each outbound TCP, UDP or echo conversation gets a public port of its own, on which only its peer
// is heard. `port_forwards` lets chosen connections in. Until `public_address` is set, and for frames
// that are not IPv4, it is a wire.
#include <core.p4>
#include <v1model.p4>
#include "include/flow.p4"
#include "include/conversation.p4"
#include "include/rewrite.p4"

#define RECORD_BITS 224
#include "include/connections.p4"

// The peer is its VLANs, protocol and socket.
#define RECORD(peer, inside, public, inside_mac) (peer ++ inside ++ public ++ inside_mac)
#define INSIDE 143:96
#define PUBLIC 95:48
#define INSIDE_MAC 47:0
const record_t BY_INSIDE = RECORD(~80w0, ~48w0, 48w0, 48w0);
const record_t BY_PUBLIC = RECORD(~80w0, 48w0, ~48w0, 48w0);

// An outbound conversation's public port is this plus its cell, so no two can have the same.
const bit<16> FIRST_PORT = 32768;

struct metadata_t {
    flow_t         flow;
    conversation_t talk;
    bit<32>        inside_host;
    bit<32>        outside_host;
}

parser NatParser(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        ConversationParser.apply(packet, hdr, meta.flow);
        transition accept;
    }
}

control NatIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    direct_counter(CounterType.packets_and_bytes) policy_hits;
    direct_counter(CounterType.packets_and_bytes) forward_hits;
    // Indexed by the port on which a packet came in.
    counter(3, CounterType.packets_and_bytes) translated;
    counter(3, CounterType.packets_and_bytes) bypassed;
    counter(1, CounterType.packets_and_bytes) unsolicited;
    counter(1, CounterType.packets_and_bytes) unsupported;
    counter(1, CounterType.packets_and_bytes) fragments;
    counter(1, CounterType.packets_and_bytes) malformed;
    counter(1, CounterType.packets_and_bytes) table_full;
    counter(1, CounterType.packets_and_bytes) conflicts;

    bit<32> public_addr = 0;
    bit<48> public_mac = 0;
    socket_t server = 0;
    bit<48> server_mac = 0;

    action use_address(bit<32> addr, bit<48> mac) {
        public_addr = addr;
        public_mac = mac;
    }
    action no_address() {}

    table public_address {
        actions = { use_address; no_address; }
        default_action = no_address();
    }

    action translate() { policy_hits.count(); }
    action bypass() { policy_hits.count(); }

    table policy {
        key = {
            meta.inside_host  : ternary @name("insideAddr");
            meta.outside_host : ternary @name("outsideAddr");
        }
        actions = { translate; bypass; }
        default_action = translate();
        counters = policy_hits;
        size = 256;
    }

    action forward_to(bit<32> addr, bit<16> port, bit<48> mac) {
        forward_hits.count();
        server = addr ++ port;
        server_mac = mac;
    }

    table port_forwards {
        key = {
            meta.talk.protocol : exact @name("protocol");
            meta.talk.dst_port : exact @name("dstPort");
        }
        actions = { forward_to; @defaultonly NoAction; }
        const default_action = NoAction();
        counters = forward_hits;
        size = 256;
    }

#define DROP(reason) { reason.count(0); mark_to_drop(std); return; }

    apply {
        if (std.ingress_port == 0 || std.ingress_port > 2) DROP(malformed)
        std.egress_spec = 3 - std.ingress_port;
        bool is_outbound = std.ingress_port == 1;
        public_address.apply();
        // Behind more tags than are parsed, there may be IPv4 too.
        bool may_be_ipv4 = meta.flow.ether_type == ETHER_IPV4 || meta.flow.ether_type == ETHER_VLAN
            || meta.flow.ether_type == ETHER_QINQ;
        bool is_for_us = public_addr != 0
            && public_addr == (hdr.arp.isValid() ? hdr.arp.target : (may_be_ipv4 ? (bit<32>) meta.flow.dst : 0));
        if (is_for_us && !is_outbound && (IS_ARP_REQUEST(hdr) || IS_PING(hdr, meta.flow))) {
            Answer.apply(hdr, public_mac, std);
            return;
        }

        bool is_bypassed = public_addr == 0 || !may_be_ipv4;
        if (!is_bypassed && !is_for_us) {
            meta.inside_host = (bit<32>) (is_outbound ? meta.flow.src : meta.flow.dst);
            meta.outside_host = (bit<32>) (is_outbound ? meta.flow.dst : meta.flow.src);
            switch (policy.apply().action_run) {
                bypass: { is_bypassed = true; }
            }
        }
        if (is_bypassed) {
            bypassed.count((bit<32>) std.ingress_port);
            return;
        }

        if (std.parser_error != error.NoError) DROP(malformed)
        if (!is_outbound && !is_for_us) DROP(unsolicited)
        // Two hosts may give datagrams the same id, and their peer would then mix up the fragments.
        if (meta.flow.is_fragment == 1) DROP(fragments)
        Identify.apply(hdr, meta.flow, meta.talk);
        bool is_translatable = meta.talk.protocol == IP_TCP || meta.talk.protocol == IP_UDP
            || (meta.talk.is_echo && meta.talk.is_request == is_outbound);
        if (!meta.talk.is_known || !is_translatable || (is_outbound && is_for_us)) DROP(unsupported)

        socket_t source = SOCKET(meta.talk.src, meta.talk.src_port);
        socket_t destination = SOCKET(meta.talk.dst, meta.talk.dst_port);
        bit<80> peer = meta.talk.vlans ++ meta.talk.protocol ++ (is_outbound ? destination : source);
        bit<48> now = std.ingress_global_timestamp;
        bit<32> cell = (bit<32>) (meta.talk.dst_port - FIRST_PORT);
        connection_t connection = { false, false, 0, 0, 0 };
        if (!is_outbound && cell < CONNECTION_CELLS) {
            Probe.apply(cell, RECORD(peer, 48w0, destination, 48w0), BY_PUBLIC, now, connection);
            if (!connection.is_found || meta.talk.is_opening) DROP(unsolicited)
        } else {
            if (!is_outbound) {
                if (meta.talk.is_echo) DROP(unsolicited)
                if (port_forwards.apply().miss) DROP(unsolicited)
            }
            socket_t inside = is_outbound ? source : server;
            Find.apply(RECORD(peer, inside, destination, server_mac), BY_INSIDE, BY_INSIDE, now, connection);
            if (meta.talk.is_error && !connection.is_found) DROP(unsolicited)
            if (!connection.has_cell) DROP(table_full)
            if (!is_outbound) {
                // The server could not tell this connection from the one that it has with the same peer.
                if (connection.record[PUBLIC] != destination) DROP(conflicts)
                connection.record[INSIDE_MAC] = server_mac;
            } else if (!meta.talk.is_error) {
                bit<16> port = FIRST_PORT + (bit<16>) connection.cell;
                if (connection.is_found) port = (bit<16>) connection.record[PUBLIC];
                connection.record = RECORD(peer, inside, public_addr ++ port, hdr.frame.ethernet.src);
            }
        }

        if (!meta.talk.is_error) Remember.apply(connection, hdr.tcp, meta.talk, std);
        Rewrite.apply(hdr, is_outbound, is_outbound ? connection.record[PUBLIC] : connection.record[INSIDE]);
        if (is_outbound) hdr.frame.ethernet.src = public_mac;
        else hdr.frame.ethernet.dst = connection.record[INSIDE_MAC];
        translated.count((bit<32>) std.ingress_port);
    }
}

control NatEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) { apply {} }
control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
control NatDeparser(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(NatParser(), NoChecksum(), NatIngress(), NatEgress(), NoChecksum(), NatDeparser()) main;
