// Changes IPv4 addresses and ports, and answers for an address. Include conversation.p4 first.

// An IPv4 address, then a port.
typedef bit<48> socket_t;
#define SOCKET(address, port) ((bit<32>) address ++ port)

// Updates a checksum for a change in the words that it covers, by equation 3 of RFC 1624. One that
// was wrong stays wrong.
#define ADJUST(checksum, before, after) \
    hash(checksum, HashAlgorithm.csum16, 16w0, { ~checksum, ~(before), after }, 32w0x10000)

// Of the two ways to write zero, UDP reserves the other for "no checksum", and all-zero ICMP needs this one.
#define AVOID_ZERO(checksum) checksum = checksum == 0 ? 0xffff : checksum

// Replaces one end in the headers of a packet, or of the packet that an ICMP error quotes.
#define REPLACE_END(ipv4, ports, tcp, udp, echo, end, socket) { \
    socket_t before = ipv4.end ++ ports.end; \
    if (tcp.isValid()) { \
        ADJUST(tcp.checksum, before, socket); \
    } else if (udp.isValid() && udp.checksum != 0) { \
        ADJUST(udp.checksum, before, socket); \
        AVOID_ZERO(udp.checksum); \
    } else if (echo.isValid()) { \
        ADJUST(echo.checksum, echo.id, socket[15:0]); \
        AVOID_ZERO(echo.checksum); \
        echo.id = socket[15:0]; \
    } \
    ADJUST(ipv4.checksum, ipv4.end, socket[47:16]); \
    ipv4.end = socket[47:16]; \
    ports.end = socket[15:0]; \
}

// The words of a quote whose change shows in the error's checksum. Its IP header sums to zero as before.
#define QUOTED_WORDS(quote) \
    ((quote.ports.isValid() ? quote.ports.src ++ quote.ports.dst : quote.icmp_rest.checksum ++ quote.icmp_rest.id) \
        ++ (quote.tcp.isValid() ? quote.tcp.checksum : (quote.udp.isValid() ? quote.udp.checksum : 0)))

// Gives a packet of a known TCP, UDP or echo conversation another source, or another destination.
control Rewrite(inout headers_t hdr, in bool is_source, in socket_t socket) {
    apply {
        if (!hdr.quote.ipv4.isValid()) {
            if (is_source) REPLACE_END(hdr.frame.ipv4, hdr.frame.ports, hdr.tcp, hdr.udp, hdr.icmp_rest, src, socket)
            else REPLACE_END(hdr.frame.ipv4, hdr.frame.ports, hdr.tcp, hdr.udp, hdr.icmp_rest, dst, socket)
            return;
        }

        bit<48> quoted = QUOTED_WORDS(hdr.quote);
        if (is_source) {
            REPLACE_END(hdr.quote.ipv4, hdr.quote.ports, hdr.quote.tcp, hdr.quote.udp, hdr.quote.icmp_rest, dst, socket)
            ADJUST(hdr.frame.ipv4.checksum, hdr.frame.ipv4.src, socket[47:16]);
            hdr.frame.ipv4.src = socket[47:16];
        } else {
            REPLACE_END(hdr.quote.ipv4, hdr.quote.ports, hdr.quote.tcp, hdr.quote.udp, hdr.quote.icmp_rest, src, socket)
            ADJUST(hdr.frame.ipv4.checksum, hdr.frame.ipv4.dst, socket[47:16]);
            hdr.frame.ipv4.dst = socket[47:16];
        }
        bit<48> requoted = QUOTED_WORDS(hdr.quote);
        ADJUST(hdr.icmp_rest.checksum, quoted, requoted);
    }
}

// Ethernet and IPv4, with the lengths of their addresses.
const bit<48> ARP_FORMAT = 0x000108000604;
const bit<16> ARP_REQUEST = 1;
const bit<16> ARP_REPLY = 2;
const bit<8> FRESH_TTL = 64;

#define IS_ARP_REQUEST(hdr) (hdr.arp.isValid() && hdr.arp.format == ARP_FORMAT && hdr.arp.operation == ARP_REQUEST)
#define IS_PING(hdr, flow) \
    (hdr.frame.ipv4.isValid() && hdr.frame.ipv4.words == 5 && flow.is_fragment == 0 \
        && hdr.icmp_rest.isValid() && hdr.frame.icmp.type == ICMP_ECHO_REQUEST)

// Turns an ARP request or a ping into its answer, and sends that back.
control Answer(inout headers_t hdr, in bit<48> mac, inout standard_metadata_t std) {
    counter(1, CounterType.packets_and_bytes) answered;

    apply {
        answered.count(0);
        std.egress_spec = std.ingress_port;
        hdr.frame.ethernet.dst = hdr.frame.ethernet.src;
        hdr.frame.ethernet.src = mac;
        if (hdr.arp.isValid()) {
            bit<32> asked = hdr.arp.target;
            hdr.arp.operation = ARP_REPLY;
            hdr.arp.target_mac = hdr.arp.sender_mac;
            hdr.arp.target = hdr.arp.sender;
            hdr.arp.sender_mac = mac;
            hdr.arp.sender = asked;
        } else {
            bit<32> asked = hdr.frame.ipv4.dst;
            hdr.frame.ipv4.dst = hdr.frame.ipv4.src;
            hdr.frame.ipv4.src = asked;
            bit<16> aged = hdr.frame.ipv4.ttl ++ 8w0;
            bit<16> fresh = FRESH_TTL ++ 8w0;
            ADJUST(hdr.frame.ipv4.checksum, aged, fresh);
            hdr.frame.ipv4.ttl = FRESH_TTL;
            bit<16> request = ICMP_ECHO_REQUEST ++ 8w0;
            bit<16> reply = ICMP_ECHO_REPLY ++ 8w0;
            ADJUST(hdr.icmp_rest.checksum, request, reply);
            AVOID_ZERO(hdr.icmp_rest.checksum);
            hdr.frame.icmp.type = ICMP_ECHO_REPLY;
        }
    }
}
