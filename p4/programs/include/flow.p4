// Parses a frame as far as its transport ports, and sums it up as a flow_t.

const bit<16> ETHER_IPV4 = 0x0800;
const bit<16> ETHER_VLAN = 0x8100;
const bit<16> ETHER_IPV6 = 0x86dd;
const bit<16> ETHER_QINQ = 0x88a8;

const bit<8> IP_HOP_BY_HOP = 0;
const bit<8> IP_ICMP = 1;
const bit<8> IP_TCP = 6;
const bit<8> IP_UDP = 17;
const bit<8> IP_ROUTING = 43;
const bit<8> IP_FRAGMENT = 44;
const bit<8> IP_ICMPV6 = 58;
const bit<8> IP_OPTIONS = 60;
const bit<8> IP_SCTP = 132;

header ethernet_t {
    bit<48> dst;
    bit<48> src;
    bit<16> type;
}

header vlan_t {
    bit<3>  priority;
    bit<1>  drop_eligible;
    bit<12> id;
    bit<16> type;
}

header ipv4_t {
    bit<4>  version;
    bit<4>  words;
    bit<8>  tos;
    bit<16> length;
    bit<16> id;
    bit<2>  flags;
    bit<1>  more_fragments;
    bit<13> offset;
    bit<8>  ttl;
    bit<8>  protocol;
    bit<16> checksum;
    bit<32> src;
    bit<32> dst;
}

header ipv4_options_t {
    varbit<320> bytes;
}

header ipv6_t {
    bit<4>   version;
    bit<8>   tos;
    bit<20>  label;
    bit<16>  length;
    bit<8>   next;
    bit<8>   hop_limit;
    bit<128> src;
    bit<128> dst;
}

// The first eight bytes of an IPv6 extension header. Only a fragment header has an offset there.
header ipv6_extension_t {
    bit<8>  next;
    bit<8>  more_words;
    bit<13> offset;
    bit<35> rest;
}

header ports_t {
    bit<16> src;
    bit<16> dst;
}

header icmp_t {
    bit<8> type;
    bit<8> code;
}

struct frame_t {
    ethernet_t       ethernet;
    vlan_t           outer_vlan;
    vlan_t           inner_vlan;
    ipv4_t           ipv4;
    ipv4_options_t   ipv4_options;
    ipv6_t           ipv6;
    ipv6_extension_t ipv6_extension;
    ports_t          ports;
    icmp_t           icmp;
}

// A field that the frame does not have is zero. An IPv4 address takes the low 32 bits.
struct flow_t {
    bit<16>  ether_type;
    bit<1>   tagged;
    bit<12>  vlan_id;
    bit<3>   vlan_priority;
    bit<1>   is_ip;
    bit<128> src;
    bit<128> dst;
    bit<8>   tos;
    bit<8>   protocol;
    bit<1>   is_fragment;
    // ICMP's type and code stand in for the source and destination ports.
    bit<1>   has_ports;
    bit<16>  src_port;
    bit<16>  dst_port;
}

// Raised when more tags or extension headers hide the transport header than are parsed here.
error { TransportHidden }

parser FlowParser(packet_in packet, inout frame_t frame, inout flow_t flow) {
    state start {
        packet.extract(frame.ethernet);
        flow.ether_type = frame.ethernet.type;
        transition select(flow.ether_type) {
            ETHER_VLAN: outer_vlan;
            ETHER_QINQ: outer_vlan;
            default: network;
        }
    }
    state outer_vlan {
        packet.extract(frame.outer_vlan);
        flow.tagged = 1;
        flow.vlan_id = frame.outer_vlan.id;
        flow.vlan_priority = frame.outer_vlan.priority;
        flow.ether_type = frame.outer_vlan.type;
        transition select(flow.ether_type) {
            ETHER_VLAN: inner_vlan;
            ETHER_QINQ: inner_vlan;
            default: network;
        }
    }
    state inner_vlan {
        packet.extract(frame.inner_vlan);
        flow.ether_type = frame.inner_vlan.type;
        transition network;
    }
    state network {
        transition select(flow.ether_type) {
            ETHER_IPV4: ipv4;
            ETHER_IPV6: ipv6;
            ETHER_VLAN: hidden;
            ETHER_QINQ: hidden;
            default: accept;
        }
    }
    state ipv4 {
        packet.extract(frame.ipv4);
        flow.is_ip = 1;
        flow.src = (bit<128>) frame.ipv4.src;
        flow.dst = (bit<128>) frame.ipv4.dst;
        flow.tos = frame.ipv4.tos;
        flow.protocol = frame.ipv4.protocol;
        flow.is_fragment = frame.ipv4.more_fragments;
        transition select(frame.ipv4.words) {
            5: ipv4_payload;
            default: ipv4_options;
        }
    }
    state ipv4_options {
        verify(frame.ipv4.words > 5, error.HeaderTooShort);
        packet.extract(frame.ipv4_options, ((bit<32>) frame.ipv4.words - 5) * 32);
        transition ipv4_payload;
    }
    state ipv4_payload {
        transition select(frame.ipv4.offset) {
            0: transport;
            default: later_fragment;
        }
    }
    state ipv6 {
        packet.extract(frame.ipv6);
        flow.is_ip = 1;
        flow.src = frame.ipv6.src;
        flow.dst = frame.ipv6.dst;
        flow.tos = frame.ipv6.tos;
        flow.protocol = frame.ipv6.next;
        transition select(flow.protocol) {
            IP_HOP_BY_HOP: ipv6_options;
            IP_OPTIONS: ipv6_options;
            IP_FRAGMENT: ipv6_fragment;
            default: transport;
        }
    }
    state ipv6_options {
        packet.extract(frame.ipv6_extension);
        verify(frame.ipv6_extension.more_words == 0, error.TransportHidden);
        flow.protocol = frame.ipv6_extension.next;
        transition transport;
    }
    state ipv6_fragment {
        packet.extract(frame.ipv6_extension);
        flow.protocol = frame.ipv6_extension.next;
        flow.is_fragment = 1;
        transition select(frame.ipv6_extension.offset) {
            0: transport;
            default: accept;
        }
    }
    state later_fragment {
        flow.is_fragment = 1;
        transition accept;
    }
    state transport {
        transition select(flow.protocol) {
            IP_TCP: ports;
            IP_UDP: ports;
            IP_SCTP: ports;
            IP_ICMP: icmp;
            IP_ICMPV6: icmp;
            IP_HOP_BY_HOP: hidden;
            IP_ROUTING: hidden;
            IP_FRAGMENT: hidden;
            IP_OPTIONS: hidden;
            default: accept;
        }
    }
    state ports {
        packet.extract(frame.ports);
        flow.has_ports = 1;
        flow.src_port = frame.ports.src;
        flow.dst_port = frame.ports.dst;
        transition accept;
    }
    state icmp {
        packet.extract(frame.icmp);
        flow.has_ports = 1;
        flow.src_port = (bit<16>) frame.icmp.type;
        flow.dst_port = (bit<16>) frame.icmp.code;
        transition accept;
    }
    state hidden {
        verify(false, error.TransportHidden);
        transition accept;
    }
}
