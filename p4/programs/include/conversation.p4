// Parses on from where flow.p4 stops, and says which conversation a packet belongs to. Include flow.p4 first.

const bit<16> ETHER_ARP = 0x0806;

const bit<8> ICMP_ECHO_REPLY = 0;
const bit<8> ICMP_UNREACHABLE = 3;
const bit<8> ICMP_ECHO_REQUEST = 8;
const bit<8> ICMP_TIME_EXCEEDED = 11;
const bit<8> ICMP_PARAMETER_PROBLEM = 12;
const bit<8> ICMPV6_ECHO_REQUEST = 128;
const bit<8> ICMPV6_ECHO_REPLY = 129;

header arp_t {
    bit<48> format;
    bit<16> operation;
    bit<48> sender_mac;
    bit<32> sender;
    bit<48> target_mac;
    bit<32> target;
}

// These three follow a ports_t or an icmp_t.
header tcp_t {
    bit<64> numbers;
    bit<11> other;
    bit<1>  ack;
    bit<1>  push;
    bit<1>  rst;
    bit<1>  syn;
    bit<1>  fin;
    bit<16> window;
    bit<16> checksum;
}

header udp_t {
    bit<16> length;
    bit<16> checksum;
}

// Only an echo has an id there.
header icmp_rest_t {
    bit<16> checksum;
    bit<16> id;
    bit<16> sequence;
}

// The start of the packet that an ICMP error is about.
struct quote_t {
    ipv4_t         ipv4;
    ipv4_options_t ipv4_options;
    ipv6_t         ipv6;
    ports_t        ports;
    icmp_t         icmp;
    tcp_t          tcp;
    udp_t          udp;
    icmp_rest_t    icmp_rest;
}

struct headers_t {
    frame_t     frame;
    arp_t       arp;
    tcp_t       tcp;
    udp_t       udp;
    icmp_rest_t icmp_rest;
    quote_t     quote;
}

parser ConversationParser(packet_in packet, inout headers_t hdr, inout flow_t flow) {
    state start {
        FlowParser.apply(packet, hdr.frame, flow);
        transition select(flow.ether_type, flow.has_ports, flow.protocol) {
            (ETHER_ARP, _, _): arp;
            (_, 1, IP_TCP): tcp;
            (_, 1, IP_UDP): udp;
            (ETHER_IPV4, 1, IP_ICMP): icmp;
            (ETHER_IPV6, 1, IP_ICMPV6): icmpv6;
            default: accept;
        }
    }
    state arp {
        packet.extract(hdr.arp);
        transition accept;
    }
    state tcp {
        packet.extract(hdr.tcp);
        transition accept;
    }
    state udp {
        packet.extract(hdr.udp);
        transition accept;
    }
    state icmp {
        packet.extract(hdr.icmp_rest);
        transition select(hdr.frame.icmp.type) {
            ICMP_UNREACHABLE: quoted_ipv4;
            ICMP_TIME_EXCEEDED: quoted_ipv4;
            ICMP_PARAMETER_PROBLEM: quoted_ipv4;
            default: accept;
        }
    }
    state icmpv6 {
        packet.extract(hdr.icmp_rest);
        transition select(hdr.frame.icmp.type) {
            0 &&& 0x80: quoted_ipv6;
            default: accept;
        }
    }
    state quoted_ipv4 {
        packet.extract(hdr.quote.ipv4);
        verify(hdr.quote.ipv4.words >= 5, error.HeaderTooShort);
        packet.extract(hdr.quote.ipv4_options, ((bit<32>) hdr.quote.ipv4.words - 5) * 32);
        transition select(hdr.quote.ipv4.offset, hdr.quote.ipv4.protocol) {
            (0, IP_TCP): quoted_tcp_ports;
            (0, IP_UDP): quoted_udp;
            (0, IP_SCTP): quoted_ports;
            (0, IP_ICMP): quoted_icmp;
            default: accept;
        }
    }
    state quoted_ipv6 {
        packet.extract(hdr.quote.ipv6);
        transition select(hdr.quote.ipv6.next) {
            IP_TCP: quoted_ports;
            IP_UDP: quoted_ports;
            IP_SCTP: quoted_ports;
            IP_ICMPV6: quoted_icmp;
            default: accept;
        }
    }
    state quoted_ports {
        packet.extract(hdr.quote.ports);
        transition accept;
    }
    // A router need quote only 8 bytes of TCP. The checksum ends at 18, after 8 of ICMP and both IP headers.
    state quoted_tcp_ports {
        packet.extract(hdr.quote.ports);
        bit<16> needed = 4 * ((bit<16>) hdr.frame.ipv4.words + (bit<16>) hdr.quote.ipv4.words) + 8 + 18;
        transition select((bit<1>) (hdr.frame.ipv4.length >= needed)) {
            1: quoted_tcp;
            default: accept;
        }
    }
    state quoted_tcp {
        packet.extract(hdr.quote.tcp);
        transition accept;
    }
    state quoted_udp {
        packet.extract(hdr.quote.ports);
        packet.extract(hdr.quote.udp);
        transition accept;
    }
    state quoted_icmp {
        packet.extract(hdr.quote.icmp);
        packet.extract(hdr.quote.icmp_rest);
        transition accept;
    }
}

// An ICMP error reads as an answer to the packet that it quotes.
struct conversation_t {
    // False for later fragments, for ICMP other than echoes and errors, and for errors that go astray.
    bool     is_known;
    bool     is_error;
    // A TCP SYN with no ACK.
    bool     is_opening;
    bool     is_echo;
    bool     is_request;
    // Both tags, since two VLANs may use the same addresses.
    bit<24>  vlans;
    bit<8>   protocol;
    bit<128> src;
    bit<128> dst;
    // An echo's id is the port of the host that asks.
    bit<16>  src_port;
    bit<16>  dst_port;
}

control IdentifyEcho(in bit<8> type, in bit<16> id, inout conversation_t talk) {
    apply {
        bool asks = type == (talk.protocol == IP_ICMP ? ICMP_ECHO_REQUEST : ICMPV6_ECHO_REQUEST);
        talk.is_echo = asks || type == (talk.protocol == IP_ICMP ? ICMP_ECHO_REPLY : ICMPV6_ECHO_REPLY);
        talk.is_request = talk.is_echo && asks != talk.is_error;
        talk.is_known = talk.is_known && talk.is_echo;
        talk.src_port = talk.is_request ? id : 0;
        talk.dst_port = talk.is_request ? 0 : id;
    }
}

// `talk` starts as zeros, as metadata does.
control Identify(in headers_t hdr, in flow_t flow, inout conversation_t talk) {
    apply {
        talk.vlans = flow.vlan_id ++ (hdr.frame.inner_vlan.isValid() ? hdr.frame.inner_vlan.id : 0);
        talk.is_error = hdr.quote.ipv4.isValid() || hdr.quote.ipv6.isValid();
        if (!talk.is_error) {
            talk.protocol = flow.protocol;
            talk.src = flow.src;
            talk.dst = flow.dst;
            talk.src_port = flow.src_port;
            talk.dst_port = flow.dst_port;
            talk.is_opening = hdr.tcp.isValid() && hdr.tcp.syn == 1 && hdr.tcp.ack == 0;
            talk.is_known = flow.is_ip == 1 && (flow.has_ports == 1 || flow.is_fragment == 0)
                && hdr.frame.icmp.isValid() == hdr.icmp_rest.isValid();
            if (hdr.icmp_rest.isValid()) IdentifyEcho.apply(hdr.frame.icmp.type, hdr.icmp_rest.id, talk);
            return;
        }

        if (hdr.quote.ipv4.isValid()) {
            talk.protocol = hdr.quote.ipv4.protocol;
            talk.src = (bit<128>) hdr.quote.ipv4.dst;
            talk.dst = (bit<128>) hdr.quote.ipv4.src;
            talk.is_known = talk.dst == flow.dst && hdr.quote.ipv4.offset == 0;
        } else {
            talk.protocol = hdr.quote.ipv6.next;
            talk.src = hdr.quote.ipv6.dst;
            talk.dst = hdr.quote.ipv6.src;
            talk.is_known = talk.dst == flow.dst;
        }
        if (hdr.quote.ports.isValid()) {
            talk.src_port = hdr.quote.ports.dst;
            talk.dst_port = hdr.quote.ports.src;
        } else if (hdr.quote.icmp_rest.isValid()) {
            IdentifyEcho.apply(hdr.quote.icmp.type, hdr.quote.icmp_rest.id, talk);
        }
    }
}
