// Picks the frames that `p4fleet capture` gets copies of.
//
// Copies are made only in passes that classify, where no resident's clone can be displaced. So the frames from a captured
// port are all classified, and those bound for one first make such a pass of their own, which ends in Next.ARRIVE.
// A copy is an egress clone. It makes one more pass, as if from NO_SLOT, in which the linker's code sends it to the agent.

// By the number of a capture.
meter(16, MeterType.packets) capture_rates;
const bit<8> GREEN = 0;

// One of the captures on a port. It sets its own bit of the label, in the frames that it wants.
control Lane(in headers_t hdr, inout metadata_t meta) {
    bit<4>  number;
    bit<16> dice;

    // The frame is taken if a random number has none of the bits of `skips`.
    action offer(bit<4> capture, bit<16> skips) {
        number = capture;
        random(dice, 0, 0xffff);
        dice = dice & skips;
    }
    table filter {
        key = { FRAME_KEY }
        actions = { offer; @defaultonly NoAction; }
        const default_action = NoAction();
        size = 32;
    }

    apply {
        if (filter.apply().hit && dice == 0) {
            bit<8> colour;
            tally.count(OFFERED_CELLS | (tally_t) number);
            capture_rates.execute_meter((bit<32>) number, colour);
            if (colour == GREEN) meta.label = meta.label | ((path_t) 1 << number);
        }
    }
}

control Capture(in headers_t hdr, inout metadata_t meta) {
    // `max_bytes` is as for `deliver`, which follows if the frame is bound for an Endpoint.
    action watch(bit<15> session, bit<32> max_bytes) {
        meta.copy_session = session;
        meta.max_bytes = max_bytes;
    }
    table taps {
        key = {
            meta.from_slot : exact @name("slot");
            hdr.shim.port  : exact @name("port");
        }
        actions = { watch; @defaultonly NoAction; }
        const default_action = NoAction();
        size = 32;
    }
    Lane() first;
    Lane() second;
    Lane() third;

    apply {
        if (taps.apply().hit) {
            first.apply(hdr, meta);
            second.apply(hdr, meta);
            third.apply(hdr, meta);
            if (meta.label != 0 && meta.next == Next.ARRIVE) meta.label = meta.label | INBOUND;
        }
    }
}
