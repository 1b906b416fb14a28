// Parses a shim, a probe or a plain frame. The linker adds a transition to `shim` for each resident.

parser FabricParser(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        transition select(packet.lookahead<bit<32>>()) {
            SHIM_MAGIC: shim;
            PROBE_MAGIC: probe;
            DETOUR_MAGIC: detour;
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
        transition select(std.instance_type) {
            FROM_WIRE: accept;
            default: frame;
        }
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
        transition accept;
    }
}
