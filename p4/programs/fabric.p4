// The program that every Shared target runs. The linker splices each resident NF into it, at the
// parser's `shim` state and at the `resident_ingress` and `resident_egress` tables.
//
// A packet makes passes through the switch. A fabric pass classifies or forwards it, and a resident
// pass runs one NF. From its first pass to its last, the packet wears a shim that says where it goes.
//
// Every condition on a resident pass costs time. After each hook come the conditions that start with
// one of the resident's requests, and the linker takes a resident past those that it never makes.
#include <core.p4>
#include <v1model.p4>
#include "include/flow.p4"
#include "include/fabric-key.p4"
#include "include/fabric-types.p4"
#include "include/fabric-parser.p4"

counter(9232, CounterType.packets_and_bytes) tally;
// By the port of a link. It is a register because, while a relink is under way, a table write goes to the next pipeline.
register<selection_t>(512) selections;

#include "include/fabric-capture.p4"

#define NEW_SHIM(port, path) {SHIM_MAGIC, 0, port, SHIM_SOURCE, 0, 0x894f_0fc2_0203, path, MAX_RULES}
#define LOSS(slot, reason) ((tally_t) ((slot) ++ (bit<3>) Loss.reason))
// A link's load is counted where it arrives, so what the link drops is no part of it.
#define COUNT_ARRIVAL tally.count(RECEIVED_CELLS | (tally_t) std.ingress_port)
// Whether a packet that is one of so many copies may make no further pass. Such copies are not even made.
#define IS_SPENT(doublings) (meta.passes + 1 >= MAX_PASSES || (bit<16>) meta.passes + 1 >= (MAX_WORK >> (doublings)))

control FabricIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    action discard(tally_t cell) {
        meta.next = Next.DISCARD;
        meta.tally = cell;
        std.egress_spec = LOOP_PORTS | (port_t) meta.running;
    }
    action no_rule() { discard(LOSS(meta.from_slot, NO_RULE)); }
    action untrusted() {
        meta.running = 0;
        discard(LOSS(7w0, UNTRUSTED));
    }

    // The three ways to follow a rule: to another switch, to an NF here, or out to an Endpoint here.
    // `max_bytes` is the greatest packet_length that the port's MTU has room for.
    action send(tally_t cell, port_t link, path_t path, slot_t slot, port_t port, bit<32> max_bytes) {
        meta.next = Next.SEND;
        meta.tally = cell;
        meta.max_bytes = max_bytes;
        selections.read(meta.selection, (bit<32>) link);
        std.egress_spec = link ^ (port_t) meta.selection;
        hdr.shim.path = path;
        hdr.shim.slot = slot;
        hdr.shim.port = port;
    }
    action hand_over(tally_t cell, slot_t slot, port_t port) {
        meta.next = Next.LOOP;
        meta.tally = cell;
        std.egress_spec = LOOP_PORTS | (port_t) slot;
        hdr.shim.slot = slot;
        hdr.shim.port = port;
    }
    action deliver(tally_t cell, port_t port, bit<32> max_bytes) {
        meta.next = Next.DELIVER;
        meta.tally = cell;
        meta.max_bytes = max_bytes;
        std.egress_spec = port;
    }

    // In place of `hand_over` or `deliver`, for a port that is being captured. The parser takes the port back from the path.
    action tap(tally_t cell, slot_t slot, port_t port) {
        hand_over(cell, 0, TAP_PORT);
        std.egress_spec = LOOP_PORTS | (port_t) slot;
        hdr.shim.path = (path_t) (slot ++ port);
    }

    // The physical ports that an Endpoint is on. Any other may be a link, and takes probes.
    action endpoint() {}
    action link(port_t cpu_port) { meta.out_port = cpu_port; }
    table ports {
        key = { std.ingress_port : exact @name("port"); }
        actions = { endpoint; link; }
        default_action = link(DROP_PORT);
        size = 512;
    }

    // A shim from the wire is believed only if a path brings that very shim in on that very port.
    action enter() { meta.arrival_bytes = std.packet_length; }
    // For a captured port. The resident's parser has run, and its deparser might not give the same bytes back. A resubmit does.
    action retake() {
        enter();
        meta.next = Next.RETAKE;
        resubmit_preserving_field_list(RETAKEN);
    }
    table arrivals {
        key = {
            std.ingress_port : exact @name("link");
            hdr.shim.path    : exact @name("path");
            hdr.shim.slot    : exact @name("slot");
            hdr.shim.port    : exact @name("port");
        }
        actions = { enter; retake; send; deliver; tap; @defaultonly untrusted; }
        const default_action = untrusted();
        size = 4096;
    }

    // A packet on a detour is never put on another, so it cannot loop. Where the detour ends, the packet counts as having
    // come over the protected link, and `arrivals` checks it as such. If that lets it enter, its NF has the next pass.
    action bypass(port_t port) {
        meta.next = Next.TRANSMIT;
        std.egress_spec = port;
    }
    action rejoin(port_t link, port_t cpu_port) {
        meta.out_port = link;
        bypass(cpu_port);
    }
    table detours {
        key = {
            std.ingress_port : exact @name("port");
            hdr.shim.source  : exact @name("source");
        }
        actions = { bypass; rejoin; @defaultonly untrusted; }
        const default_action = untrusted();
        size = 2048;
    }

    // Where an Endpoint's port leads, when that does not depend on the frame's headers. Other frames go on to `rules`.
    table entrances {
        key = { std.ingress_port : exact @name("port"); }
        actions = { send; hand_over; deliver; tap; discard; @defaultonly NoAction; }
        const default_action = NoAction();
        size = 512;
    }

    action spread(bit<16> group) { meta.spread = group; }
    table rules {
        key = { FRAME_KEY }
        actions = { send; hand_over; deliver; tap; spread; discard; @defaultonly no_rule; }
        const default_action = no_rule();
        size = 4096;
    }

    // A rule that leads to several replicas chooses among them by a hash of the flow.
    table buckets {
        key = {
            meta.spread : exact @name("group");
            meta.bucket : exact @name("bucket");
        }
        actions = { send; hand_over; deliver; tap; @defaultonly no_rule; }
        const default_action = no_rule();
        size = 16384;
    }

    // Where a resident's port leads, when that does not depend on the packet's headers.
    action classify() {
        meta.next = Next.CLASSIFY;
        // A resident leaves its own port number in egress_spec.
        meta.out_port = std.egress_spec;
        std.egress_spec = LOOP_PORTS | (port_t) meta.running;
    }
    action unlisted() { discard(LOSS(meta.running, NO_RULE)); }
    table exits {
        key = {
            meta.running    : exact @name("slot");
            std.egress_spec : exact @name("port");
        }
        actions = { send; hand_over; deliver; tap; classify; discard; @defaultonly unlisted; }
        const default_action = unlisted();
        size = 1024;
    }

    // Groups and sessions keep the resident's port numbers. Only their ids are the switch's.
    action multicast(bit<16> id, bit<8> doublings) {
        std.mcast_grp = id;
        hdr.shim.doublings = hdr.shim.doublings |+| doublings;
    }
    // Not mark_to_drop: BMv2 remembers where that finds its fields, and the linker moves them.
    action drop() { std.egress_spec = DROP_PORT; }
    table groups {
        key = {
            meta.running : exact @name("slot");
            meta.group   : exact @name("group");
        }
        actions = { multicast; @defaultonly drop; }
        const default_action = drop();
        size = 1024;
    }

    action mirror(bit<15> id, bit<8> doublings) {
        meta.session = id;
        meta.clone_doublings = hdr.shim.doublings |+| doublings;
    }
    table ingress_sessions {
        key = {
            meta.running : exact @name("slot");
            meta.session : exact @name("session");
        }
        actions = { mirror; @defaultonly NoAction; }
        const default_action = NoAction();
        size = 1024;
    }

    @hidden table resident_ingress {
        actions = { NoAction; }
        const default_action = NoAction();
    }

    apply {
        if (std.instance_type != FROM_WIRE) {
            if (IS_SPENT(hdr.shim.doublings)) {
                tally.count(LOSS(meta.from_slot, LOOPED));
                drop();
                exit;
            }
            meta.passes = meta.passes + 1;
        } else if (hdr.shim.isValid()) {
            COUNT_ARRIVAL;
            if (hdr.shim.magic == DETOUR_MAGIC) {
                switch (detours.apply().action_run) {
                    rejoin: {}
                    default: { exit; }
                }
                if (hdr.shim.path == 0) {
                    if (hdr.shim.port == Oam.CHECK) {
                        hdr.shim.port = Oam.REPLY;
                        std.egress_spec = std.ingress_port;
                    } else if (hdr.shim.port == Oam.TAKE) {
                        selections.write((bit<32>) meta.out_port,
                                         hdr.shim.source[23:0] ++ (std.ingress_port ^ meta.out_port));
                    }
                    exit;
                }
                hdr.shim.magic = SHIM_MAGIC;
                std.ingress_port = meta.out_port;
                meta.next = Next.LOOP;
                meta.from_slot = NO_SLOT;
                std.egress_spec = LOOP_PORTS | (port_t) hdr.shim.slot;
            }
            switch (arrivals.apply().action_run) {
                enter: {}
                default: {
                    meta.running = 0;
                    exit;
                }
            }
        } else {
            if (hdr.frame.ethernet.isValid()) {
                COUNT_ARRIVAL;
                meta.arrival_bytes = std.packet_length;
                hdr.shim = NEW_SHIM(std.ingress_port, 0);
                if (entrances.apply().hit) exit;
            }
            switch (ports.apply().action_run) {
                endpoint: {
                    if (hdr.probe.isValid()) {
                        untrusted();
                        exit;
                    }
                    // Too short for a frame, or for the shim that it starts like.
                    if (!hdr.frame.ethernet.isValid()) {
                        no_rule();
                        exit;
                    }
                }
                default: {
                    meta.next = Next.TRANSMIT;
                    if (!hdr.probe.isValid()) {
                        drop();
                        exit;
                    }
                    COUNT_ARRIVAL;
                    if (std.ingress_port == meta.out_port) {
                        std.egress_spec = hdr.probe.port;
                        if (hdr.probe.kind == Probe.SELECT) {
                            selections.write((bit<32>) hdr.probe.port, (selection_t) hdr.probe.source);
                            std.egress_spec = std.ingress_port;
                        }
                    } else if (hdr.probe.kind == Probe.RESTORE) {
                        selections.write((bit<32>) std.ingress_port, 0);
                        drop();
                    } else if (hdr.probe.kind == Probe.PING) {
                        hdr.probe.kind = Probe.PONG;
                        std.egress_spec = std.ingress_port;
                    } else {
                        hdr.probe.port = std.ingress_port;
                        std.egress_spec = meta.out_port;
                    }
                    exit;
                }
            }
        }

        if (meta.running == 0) {
            BuildKey.apply(hdr.frame, meta.flow, meta.key);
            Capture.apply(hdr, meta);
            // One test serves both kinds of packet that know where they go: those from a detour, and those that ARRIVE.
            if (meta.next != Next.DISCARD) {
                if (meta.next == Next.LOOP) exit;
                // Its rule has counted it already, and this pass is not the packet's own doing.
                meta.passes = meta.passes - 1;
                if (hdr.shim.slot == 0) {
                    deliver(SPARE_CELL, hdr.shim.port, meta.max_bytes);
                } else {
                    hand_over(0, hdr.shim.slot, hdr.shim.port);
                }
                exit;
            }
            switch (rules.apply().action_run) {
                spread: {
                    // Sums, so that both directions of a flow agree. Fragments and ICMP have no ports to go by.
                    bit<16> both_ports = 0;
                    if (hdr.frame.ports.isValid() && !IS_FRAGMENT(hdr.frame)) {
                        both_ports = meta.key.ports.src + meta.key.ports.dst;
                    }
                    hash(meta.bucket, HashAlgorithm.crc32, 8w0,
                         {meta.key.ip.src + meta.key.ip.dst, meta.key.ip.protocol, both_ports}, 9w61);
                    buckets.apply();
                }
            }
            exit;
        }

        resident_ingress.apply();

        if (meta.digested != 0) tally.count(LOSS(meta.running, DIGEST));
        if (meta.clone_list != 0) {
            if (ingress_sessions.apply().hit) {
                if (IS_SPENT(meta.clone_doublings)) {
                    tally.count(LOSS(meta.running, LOOPED));
                } else {
                    meta.clone_bytes = std.packet_length - SHIM_BYTES;
                    clone_preserving_field_list(CloneType.I2E, (bit<32>) meta.session, RESIDENTS);
                }
            }
            meta.clone_list = 0;
        }
        if (meta.resubmit_list != 0) {
            meta.own_copy = 1;
            meta.from_slot = meta.running;
            resubmit_preserving_field_list(RESIDENTS);
        } else if (meta.group != 0) {
            if (groups.apply().hit && IS_SPENT(hdr.shim.doublings)) {
                tally.count(LOSS(meta.running, LOOPED));
                std.mcast_grp = 0;
                drop();
            }
        } else if (std.egress_spec != DROP_PORT) {
            // Even a packet for a port with no rule goes on: the resident's egress may yet recirculate it.
            exits.apply();
        }
    }
}

// Counts a packet that goes on under its shim. Cell 0 marks one in transit, which follows no rule here.
#define FOLLOW_RULE \
    if (meta.tally != 0) { \
        if (hdr.shim.service_index == 0) { \
            lose(LOSS(meta.running, LOOPED)); \
            exit; \
        } \
        hdr.shim.service_index = hdr.shim.service_index - 1; \
        tally.count(meta.tally); \
    }

// Counts a frame at its port, and against the resident that it comes from, if any.
#define COUNT_OVER_MTU { \
        tally.count(OVER_MTU_CELLS | (tally_t) std.egress_port); \
        tally.count(LOSS(meta.running != 0 ? meta.running : meta.from_slot, OVER_MTU)); \
    }

control FabricEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    action lose(tally_t cell) {
        tally.count(cell);
        std.egress_spec = DROP_PORT;
    }
    action next_pass() {
        meta.from_slot = meta.running;
        recirculate_preserving_field_list(CARRIED);
    }

    action mirror(bit<15> id, bit<8> doublings) {
        meta.session = id;
        meta.clone_doublings = hdr.shim.doublings |+| doublings;
    }
    table egress_sessions {
        key = {
            meta.running : exact @name("slot");
            meta.session : exact @name("session");
        }
        actions = { mirror; @defaultonly NoAction; }
        const default_action = NoAction();
        size = 1024;
    }

    @hidden table resident_egress {
        actions = { NoAction; }
        const default_action = NoAction();
    }

    apply {
        if (meta.running != 0) {
            if (std.instance_type != FROM_WIRE) {
                // A replica or a clone: its port is one of the resident's, and a fabric pass follows its rules.
                if (std.instance_type != REPLICA) hdr.shim.doublings = meta.clone_doublings;
                // It was parsed anew, and maybe less far than its original.
                if (std.instance_type == INGRESS_CLONE) meta.payload_bytes = meta.clone_bytes;
                meta.out_port = std.egress_port;
                meta.recirculate_list = 0;
                meta.next = Next.CLASSIFY;
            }

            resident_egress.apply();

            if (meta.clone_list != 0) {
                if (egress_sessions.apply().hit) {
                    if (IS_SPENT(meta.clone_doublings)) {
                        tally.count(LOSS(meta.running, LOOPED));
                    } else {
                        clone_preserving_field_list(CloneType.E2E, (bit<32>) meta.session, RESIDENTS);
                        // The clone is made from these headers and needs the shim, so the next pass decides.
                        meta.next = Next.CLASSIFY;
                    }
                }
            }
            if (meta.header_bytes != 0 && std.egress_spec != DROP_PORT
                && meta.payload_bytes + meta.header_bytes + SHIM_BYTES > meta.arrival_bytes + HEADROOM_BYTES) {
                lose(LOSS(meta.running, TOO_LONG));
                exit;
            }
            if (meta.recirculate_list != 0) {
                meta.own_copy = 1;
                meta.from_slot = meta.running;
                hdr.shim.slot = meta.running;
                hdr.shim.port = meta.entry_port;
                recirculate_preserving_field_list(RESIDENTS);
                exit;
            }
            if (std.egress_spec == DROP_PORT) exit;
        } else if (meta.label != 0) {
            if (std.instance_type == EGRESS_CLONE) {
                hdr.shim = NEW_SHIM(0, meta.label);
                meta.from_slot = NO_SLOT;
                recirculate_preserving_field_list(CARRIED);
                exit;
            }
            clone_preserving_field_list(CloneType.E2E, (bit<32>) meta.copy_session, COPIED);
        }

        // A frame that exceeds its port's MTU is counted, and still sent: it is the interface that drops it.
        if (meta.next == Next.DELIVER) {
            if (std.packet_length > meta.max_bytes) COUNT_OVER_MTU
            tally.count(meta.tally);
            hdr.shim.setInvalid();
        } else if (meta.next == Next.SEND) {
            FOLLOW_RULE
            if (std.packet_length > meta.max_bytes) COUNT_OVER_MTU
            if (meta.selection != 0) {
                hdr.shim.magic = DETOUR_MAGIC;
                hdr.shim.source = DETOUR_SOURCE ++ meta.selection[32:9];
            }
        } else if (meta.next == Next.CLASSIFY) {
            hdr.shim.slot = 0;
            hdr.shim.port = meta.out_port;
            next_pass();
        } else if (meta.next == Next.LOOP) {
            FOLLOW_RULE
            next_pass();
        } else if (meta.next == Next.DISCARD) {
            lose(meta.tally);
        }
    }
}

control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
control FabricDeparser(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(FabricParser(), NoChecksum(), FabricIngress(), FabricEgress(), NoChecksum(), FabricDeparser()) main;
