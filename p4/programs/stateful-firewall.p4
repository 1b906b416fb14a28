// A firewall that tracks connections between the inside, on port 1, and the outside, on port 2.
//
// A packet of a tracked connection passes, and so does an ICMP error about one. Any other IP packet
// goes by `acl`, which by default allows only what comes from the inside; what it allows is tracked
// from then on. ARP, neighbour discovery and other frames that are not IP always pass.
#include <core.p4>
#include <v1model.p4>
#include "include/flow.p4"
#include "include/match.p4"
#include "include/conversation.p4"

// VLANs, kind, protocol, the inside and outside addresses, and their ports or a datagram's id.
#define RECORD_BITS 328
#include "include/connections.p4"

const record_t WHOLE = ~((record_t) 0);

// A record's kind.
const bit<8> OVER_IPV6 = 1;
const bit<8> DATAGRAM = 2;
// An echo is answered in one direction only, and a datagram travels in one.
const bit<8> OUTWARD = 4;

const bit<48> REASSEMBLY_TIME = 30 * SECOND;

struct metadata_t {
    flow_t         flow;
    addresses_t    addresses;
    conversation_t talk;
}

parser FirewallParser(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        ConversationParser.apply(packet, hdr, meta.flow);
        transition accept;
    }
}

control FindConnection(in metadata_t meta, in standard_metadata_t std, out connection_t connection) {
    apply {
        bool is_outbound = std.ingress_port == 1;
        bit<8> kind = (meta.flow.ether_type == ETHER_IPV6 ? OVER_IPV6 : 0)
            | (meta.talk.is_echo && meta.talk.is_request == is_outbound ? OUTWARD : 0);
        bit<288> ends = is_outbound
            ? meta.talk.src ++ meta.talk.dst ++ meta.talk.src_port ++ meta.talk.dst_port
            : meta.talk.dst ++ meta.talk.src ++ meta.talk.dst_port ++ meta.talk.src_port;
        record_t wanted = meta.talk.vlans ++ kind ++ meta.talk.protocol ++ ends;
        Find.apply(wanted, WHOLE, WHOLE, std.ingress_global_timestamp, connection);
    }
}

// Only the first fragment of a datagram has ports. If it passes, it leaves a record for the others.
control FindDatagram(in headers_t hdr, in metadata_t meta, in standard_metadata_t std, out connection_t datagram) {
    apply {
        bit<8> kind = DATAGRAM | (hdr.frame.ipv6.isValid() ? OVER_IPV6 : 0) | (std.ingress_port == 1 ? OUTWARD : 0);
        bit<32> id = hdr.frame.ipv6.isValid() ? hdr.frame.ipv6_extension.rest[31:0] : (bit<32>) hdr.frame.ipv4.id;
        record_t wanted = meta.talk.vlans ++ kind ++ meta.flow.protocol ++ meta.flow.src ++ meta.flow.dst ++ id;
        Find.apply(wanted, WHOLE, WHOLE, std.ingress_global_timestamp, datagram);
    }
}

control FirewallIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    direct_counter(CounterType.packets_and_bytes) hits;
    // Indexed by the port on which a packet came in.
    counter(3, CounterType.packets_and_bytes) passed;
    counter(3, CounterType.packets_and_bytes) denied;
    counter(1, CounterType.packets_and_bytes) malformed;
    counter(1, CounterType.packets_and_bytes) table_full;
    bool is_allowed = true;

    action allow() { hits.count(); }
    action deny() {
        hits.count();
        is_allowed = false;
    }
    action allow_outbound() {
        hits.count();
        is_allowed = std.ingress_port == 1;
    }

    table acl {
        key = { MATCH_FIELDS(std, meta.flow, meta.addresses) }
        actions = { allow; deny; allow_outbound; }
        default_action = allow_outbound();
        counters = hits;
        size = 1024;
    }

    apply {
        std.egress_spec = 3 - std.ingress_port;
        // A fragment at offset 1 would overwrite the TCP flags that were judged (RFC 1858).
        bool overwrites_flags = hdr.frame.ipv4.isValid() && meta.flow.protocol == IP_TCP && hdr.frame.ipv4.offset == 1;
        if (std.ingress_port == 0 || std.ingress_port > 2 || std.parser_error != error.NoError || overwrites_flags) {
            malformed.count(0);
            mark_to_drop(std);
            return;
        }
        if (meta.flow.is_ip == 0 || IS_DISCOVERY(hdr.frame, meta.flow)) return;

        connection_t connection = { false, false, 0, 0, 0 };
        connection_t datagram = { false, false, 0, 0, 0 };
        Identify.apply(hdr, meta.flow, meta.talk);
        if (meta.talk.is_known) FindConnection.apply(meta, std, connection);
        if (meta.flow.is_fragment == 1) FindDatagram.apply(hdr, meta, std, datagram);

        bool is_expected = (connection.is_found && !meta.talk.is_opening)
            || (datagram.is_found && meta.flow.has_ports == 0);
        if (!is_expected) {
            SplitAddresses.apply(meta.flow, meta.addresses);
            acl.apply();
        }
        if (!is_allowed) {
            denied.count((bit<32>) std.ingress_port);
            mark_to_drop(std);
            return;
        }

        // Any TCP packet but a RST may start a record, so that connections outlive a reset of the registers.
        bool is_refusal_or_reply = (hdr.tcp.isValid() && hdr.tcp.rst == 1)
            || (meta.talk.is_echo && !meta.talk.is_request);
        if (meta.talk.is_known && !meta.talk.is_error && (connection.is_found || !is_refusal_or_reply)) {
            if (!connection.has_cell) {
                table_full.count(0);
                mark_to_drop(std);
                return;
            }
            Remember.apply(connection, hdr.tcp, meta.talk, std);
        }
        bool is_cell_taken = connection.has_cell && connection.cell == datagram.cell;
        if (datagram.has_cell && meta.flow.has_ports == 1 && !is_cell_taken) {
            bit<48> expiry = std.ingress_global_timestamp + REASSEMBLY_TIME;
            connections.write(datagram.cell, datagram.record ++ 8w0 ++ expiry);
        }
        passed.count((bit<32>) std.ingress_port);
    }
}

control FirewallEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) { apply {} }
control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
control FirewallDeparser(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(FirewallParser(), NoChecksum(), FirewallIngress(), FirewallEgress(), NoChecksum(), FirewallDeparser()) main;
