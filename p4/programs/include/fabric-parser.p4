// Parses a shim, a probe or a plain frame. The linker adds a transition to `shim` for each resident.

const bit<16> ETHER_ARP = 0x0806;
const bit<8> NEIGHBOUR_SOLICITATION = 135;
const bit<8> NEIGHBOUR_ADVERTISEMENT = 136;

// p4c takes a lookahead for infallible, and removes the writes that only its failure would leave standing. A branch
// that is never taken keeps them.
#define GO_ON_TO(next) transition select(std.packet_length) { 0: accept; default: next; }

parser FabricParser(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    // Cases with a mask are slow, so packets that start with no `next`, as nearly all do, meet at most one.
    state start {
        transition select(packet.lookahead<bit<32>>(), meta.next) {
            (SHIM_MAGIC, Next.DISCARD): shim;
            (PROBE_MAGIC, Next.DISCARD): probe;
            (DETOUR_MAGIC, Next.DISCARD): detour;
            (_, Next.DISCARD): frame;
            default: retaken_or_stale;
        }
    }
    // An ingress clone is parsed with stale metadata, but no packet ends its life both resubmitted and to be retaken.
    state retaken_or_stale {
        transition select(packet.lookahead<bit<32>>(), meta.next, std.instance_type) {
            (_, Next.RETAKE, RESUBMITTED): retaken;
            (SHIM_MAGIC, _, _): shim;
            (PROBE_MAGIC, _, _): probe;
            (DETOUR_MAGIC, _, _): detour;
            default: frame;
        }
    }
    // Only the packet's bytes choose the resident: an ingress clone is parsed without its metadata.
    state shim {
        packet.extract(hdr.shim);
        meta.running = hdr.shim.slot;
        transition select(hdr.shim.slot) {
            0: fabric;
            default: accept;
        }
    }
    state fabric {
        transition select(std.instance_type, hdr.shim.port) {
            (FROM_WIRE, _): accept;
            (_, TAP_PORT): tapped;
            default: frame;
        }
    }
    state tapped {
        hdr.shim.slot = hdr.shim.path[15:9];
        hdr.shim.port = hdr.shim.path[8:0];
        transition arriving;
    }
    state retaken {
        packet.extract(hdr.shim);
        // It may have come by a detour.
        hdr.shim.magic = SHIM_MAGIC;
        transition arriving;
    }
    // The frame is bound for the port that its shim names. It is matched as if it came from there, and no resident runs.
    state arriving {
        meta.next = Next.ARRIVE;
        meta.from_slot = hdr.shim.slot;
        meta.max_bytes = 0xffff_ffff;
        transition frame;
    }
    // The slot that this shim names is on another switch, or has yet to be checked, so no resident may parse the rest.
    state detour {
        packet.extract(hdr.shim);
        transition accept;
    }
    state probe {
        packet.extract(hdr.probe);
        transition accept;
    }
    state frame {
        FlowParser.apply(packet, hdr.frame, meta.flow);
        // A frame that is not ICMPv6 may have a stale type. It then gets an nd_target that no rule looks at.
        transition select(meta.flow.ether_type, hdr.frame.icmp.type) {
            (ETHER_ARP, _): arp;
            (ETHER_IPV6, NEIGHBOUR_SOLICITATION): neighbour_discovery;
            (ETHER_IPV6, NEIGHBOUR_ADVERTISEMENT): neighbour_discovery;
            default: accept;
        }
    }
    // These only look ahead, since each header costs every pass time. A message that is cut short leaves the zeros.
    state arp {
        meta.key.arp_sender = 0;
        meta.key.arp_target = 0;
        GO_ON_TO(arp_addresses)
    }
    state arp_addresses {
        bit<224> message = packet.lookahead<bit<224>>();
        meta.key.arp_sender = message[111:80];
        meta.key.arp_target = message[31:0];
        transition accept;
    }
    state neighbour_discovery {
        meta.key.nd_target = 0;
        GO_ON_TO(target_address)
    }
    state target_address {
        // After the type and the code come a checksum, four bytes of flags, and the target.
        meta.key.nd_target = packet.lookahead<bit<176>>()[127:0];
        transition accept;
    }
}
