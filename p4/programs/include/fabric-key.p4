// What the fabric's rules match on, where more than one header can supply a field.
//
// FlowParser's summary has the same values, but a parser cannot know whether a rule will look at them, and writing a
// field is what BMv2 is slowest at. So the key is built in ingress, and the linker removes the summary's unread fields.

// An IPv4 address takes the low 32 bits.
struct ip_key_t {
    bit<1>   present;
    bit<128> src;
    bit<128> dst;
    bit<8>   tos;
    bit<8>   protocol;
}

// ICMP's type and code stand in for the source and destination ports.
struct ports_key_t {
    bit<1>  present;
    bit<16> src;
    bit<16> dst;
}

struct key_t {
    bit<16>     ether_type;
    ip_key_t    ip;
    ports_key_t ports;
    // The parser writes these only for ARP and neighbour discovery. Other frames have an earlier frame's values, so a
    // rule that looks at one must also match the EtherType, and for nd_target the ICMPv6 type.
    bit<32>     arp_sender;
    bit<32>     arp_target;
    bit<128>    nd_target;
}

// For a frame that has ports, and so is at most a first fragment.
#define IS_FRAGMENT(frame) \
    ((frame.ipv4.isValid() && frame.ipv4.more_fragments == 1) || (frame.ipv6.isValid() && frame.ipv6.next == IP_FRAGMENT))

// Writes every other field of the key, and reads only those of `flow` that the parser has written.
control BuildKey(in frame_t frame, in flow_t flow, inout key_t key) {
    apply {
        if (frame.ethernet.isValid()) {
            key.ether_type = flow.ether_type;
        } else {
            key.ether_type = 0;
        }

        if (frame.ipv4.isValid()) {
            key.ip = {1, (bit<128>) frame.ipv4.src, (bit<128>) frame.ipv4.dst, frame.ipv4.tos, flow.protocol};
        } else if (frame.ipv6.isValid()) {
            key.ip = {1, frame.ipv6.src, frame.ipv6.dst, frame.ipv6.tos, flow.protocol};
        } else {
            key.ip = {0, 0, 0, 0, 0};
        }

        if (frame.ports.isValid()) {
            key.ports = {1, frame.ports.src, frame.ports.dst};
        } else if (frame.icmp.isValid()) {
            key.ports = {1, (bit<16>) frame.icmp.type, (bit<16>) frame.icmp.code};
        } else {
            key.ports = {0, 0, 0};
        }
    }
}

// What rules and captures match on. In a key, BMv2 takes the fields of an invalid header as zero.
#define FRAME_KEY \
    meta.from_slot                 : exact   @name("slot"); \
    hdr.shim.port                  : exact   @name("port"); \
    hdr.frame.ethernet.src         : ternary @name("dlSrc"); \
    hdr.frame.ethernet.dst         : ternary @name("dlDst"); \
    meta.key.ether_type            : ternary @name("etherType"); \
    hdr.frame.outer_vlan.isValid() : ternary @name("tagged"); \
    hdr.frame.outer_vlan.id        : ternary @name("vlanId"); \
    hdr.frame.outer_vlan.priority  : ternary @name("vlanPriority"); \
    meta.key.ip.present            : ternary @name("isIp"); \
    meta.key.ip.src                : ternary @name("nwSrc"); \
    meta.key.ip.dst                : ternary @name("nwDst"); \
    meta.key.ip.tos                : ternary @name("tosBits"); \
    meta.key.ip.protocol           : ternary @name("protocol"); \
    meta.key.ports.present         : ternary @name("hasPorts"); \
    meta.key.ports.src             : ternary @name("tpSrc"); \
    meta.key.ports.dst             : ternary @name("tpDst"); \
    meta.key.arp_sender            : ternary @name("arpSpa"); \
    meta.key.arp_target            : ternary @name("arpTpa"); \
    meta.key.nd_target             : ternary @name("ndTarget");
