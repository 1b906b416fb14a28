// A table of connections in one register. Include conversation.p4 and define RECORD_BITS first.
//
// A hash only says where to look: a cell holds the connection's whole record, which is compared.
// A record has four cells to choose from, and never takes one from a connection that is alive.

#define CONNECTION_CELLS 8192
const bit<32> LAST_CELL = CONNECTION_CELLS - 1;

typedef bit<RECORD_BITS> record_t;
// The record, its progress, and the time in microseconds at which it expires.
typedef bit<(RECORD_BITS + 8 + 48)> cell_t;
register<cell_t>(CONNECTION_CELLS) connections;

// Progress. Shifted left by one, the first two stand for port 2.
const bit<8> HEARD_ON_1 = 0x01;
const bit<8> FINISHED_ON_1 = 0x04;
const bit<8> HEARD_ON_BOTH = 0x03;
const bit<8> FINISHED_ON_BOTH = 0x0c;
const bit<8> RESET = 0x10;

#define IS_CLOSED(progress) (progress & RESET != 0 || progress & FINISHED_ON_BOTH == FINISHED_ON_BOTH)
#define IS_ESTABLISHED(progress) (progress & HEARD_ON_BOTH == HEARD_ON_BOTH && !IS_CLOSED(progress))

const bit<48> SECOND = 1000000;
// About four years. Twice as long would not fit in a timestamp beside the switch's own age.
const bit<32> MAX_SECONDS = 1 << 27;

struct connection_t {
    bool     is_found;
    // Whether `cell` is the connection's own, or else free.
    bool     has_cell;
    bit<32>  cell;
    record_t record;
    bit<8>   progress;
}

// Looks in one cell for a record that has the bits of `wanted` under `mask`.
control Probe(in bit<32> cell, in record_t wanted, in record_t mask, in bit<48> now, inout connection_t connection) {
    apply {
        cell_t content;
        connections.read(content, cell);
        if (content[47:0] <= now) {
            if (!connection.has_cell) {
                connection.has_cell = true;
                connection.cell = cell;
            }
        } else if (((record_t) (content >> 56) ^ wanted) & mask == 0) {
            connection = { true, true, cell, (record_t) (content >> 56), content[55:48] };
        }
    }
}

// Looks in the four cells that the bits of `wanted` under `hashed` lead to.
control Find(in record_t wanted, in record_t hashed, in record_t mask, in bit<48> now, out connection_t connection) {
    apply {
        bit<32> first;
        hash(first, HashAlgorithm.crc32, 32w0, { wanted & hashed }, 33w0x100000000);
        bit<32> stride = first >> 16 | 1;
        connection = { false, false, 0, wanted, 0 };
        Probe.apply(first & LAST_CELL, wanted, mask, now, connection);
        if (!connection.is_found) Probe.apply((first + stride) & LAST_CELL, wanted, mask, now, connection);
        if (!connection.is_found) Probe.apply((first + 2 * stride) & LAST_CELL, wanted, mask, now, connection);
        if (!connection.is_found) Probe.apply((first + 3 * stride) & LAST_CELL, wanted, mask, now, connection);
    }
}

// Stores a connection that has a cell, with what this packet says of its progress.
control Remember(in connection_t connection, in tcp_t tcp, in conversation_t talk, in standard_metadata_t std) {
    counter(1, CounterType.packets) opened;
    bit<8> progress;
    bit<32> seconds = 0;

    action expire_after(bit<32> opening, bit<32> tcpEstablished, bit<32> otherEstablished, bit<32> closed) {
        bit<32> established = talk.protocol == IP_TCP ? tcpEstablished : otherEstablished;
        seconds = IS_CLOSED(progress) ? closed : (progress & HEARD_ON_BOTH == HEARD_ON_BOTH ? established : opening);
    }

    table timeouts {
        actions = { expire_after; }
        default_action = expire_after(60, 7440, 180, 10);
    }

    apply {
        bit<8> news = HEARD_ON_1;
        progress = connection.progress;
        if (tcp.isValid()) {
            // Only an ACK counts as heard, so a handshake that is never completed expires early. Sequence
            // numbers are not checked, so a RST is forgotten if the hosts carry on.
            news = (tcp.ack == 1 ? HEARD_ON_1 : 0) | (tcp.fin == 1 ? FINISHED_ON_1 : 0);
            if (talk.is_opening && !IS_ESTABLISHED(progress)) progress = 0;
            progress = tcp.rst == 1 ? progress | RESET : progress & ~RESET;
        }
        progress = progress | (std.ingress_port == 1 ? news : news << 1);
        timeouts.apply();
        if (seconds > MAX_SECONDS) seconds = MAX_SECONDS;
        bit<48> expiry = std.ingress_global_timestamp |+| (bit<48>) seconds * SECOND;
        connections.write(connection.cell, connection.record ++ progress ++ expiry);
        if (!connection.is_found) opened.count(0);
    }
}
