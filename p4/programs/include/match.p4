// What the tables that pick traffic have in common. Include flow.p4 first.

// The addresses of the family that a frame does not have are zero.
struct addresses_t {
    bit<32>  src4;
    bit<32>  dst4;
    bit<128> src6;
    bit<128> dst6;
}

control SplitAddresses(in flow_t flow, inout addresses_t addresses) {
    apply {
        if (flow.ether_type == ETHER_IPV4) {
            addresses.src4 = (bit<32>) flow.src;
            addresses.dst4 = (bit<32>) flow.dst;
        } else {
            addresses.src6 = flow.src;
            addresses.dst6 = flow.dst;
        }
    }
}

// The key of the firewall's `acl`, so that one match can be written for any of these tables.
#define MATCH_FIELDS(std, flow, addresses) \
    std.ingress_port : optional @name("inPort"); \
    flow.ether_type  : optional @name("etherType"); \
    addresses.src4   : ternary  @name("srcAddr"); \
    addresses.dst4   : ternary  @name("dstAddr"); \
    addresses.src6   : ternary  @name("srcAddr6"); \
    addresses.dst6   : ternary  @name("dstAddr6"); \
    flow.protocol    : optional @name("protocol"); \
    flow.src_port    : range    @name("srcPort"); \
    flow.dst_port    : range    @name("dstPort");

// Neighbour discovery, and the multicast listener messages that it needs behind a snooping switch.
// A router forwards neither a hop limit of 255 nor a link-local source, so these come from the link.
#define IS_DISCOVERY(frame, flow) \
    (frame.ipv6.isValid() && frame.icmp.isValid() && flow.protocol == IP_ICMPV6 && flow.is_fragment == 0 \
        && ((frame.icmp.type >= 133 && frame.icmp.type <= 137 && frame.ipv6.hop_limit == 255) \
            || (((frame.icmp.type >= 130 && frame.icmp.type <= 132) || frame.icmp.type == 143) \
                && frame.ipv6.src[127:118] == 0x3fa)))
