// The fabric's numbers, headers and metadata.

typedef bit<9> port_t;
// Slot 0 is the fabric itself, and its ports are the switch's own.
typedef bit<7> slot_t;
typedef bit<24> path_t;
typedef bit<32> tally_t;
// A detour's id, and then its first port XOR the port of the link that it protects. So zero selects the link itself.
typedef bit<33> selection_t;

// The first four bytes of the destination MAC, which tell our frames from everyone else's.
const bit<32> SHIM_MAGIC = 0x02503446;
const bit<32> DETOUR_MAGIC = 0x02503444;
const bit<32> PROBE_MAGIC = 0x02503450;
// How the source MAC starts. It is never a destination, since a bridge on a link would learn that and drop the frames.
const bit<40> SHIM_SOURCE = 0x0250345300;
const bit<16> DETOUR_SOURCE = 0x0244;

const port_t DROP_PORT = 511;
// Nothing is sent on these ports. Each slot recirculates through its own, and so has its own queue.
const port_t LOOP_PORTS = 384;

// No port has this number. In a shim it asks for the pass in which a frame that is bound for a captured port is copied.
const port_t TAP_PORT = 511;
// No resident has this slot, so a packet from it meets no rule and no capture.
const slot_t NO_SLOT = 127;
// In a copy's label, beside a bit for each capture that wants it: the frame was bound for the port.
const path_t INBOUND = 1 << 16;

// Values of instance_type.
const bit<32> FROM_WIRE = 0;
const bit<32> INGRESS_CLONE = 1;
const bit<32> EGRESS_CLONE = 2;
const bit<32> REPLICA = 5;
const bit<32> RESUBMITTED = 6;

// The bounds on one packet's work: rules that it may follow, passes on one switch, and passes of all
// its copies together. `doublings` is the base-2 logarithm of how many copies there may be.
const bit<8> MAX_RULES = 63;
const bit<8> MAX_PASSES = 40;
const bit<16> MAX_WORK = 1024;
// BMv2 aborts when a packet grows by more than this while it is in the switch.
const bit<32> HEADROOM_BYTES = 512;
const bit<32> SHIM_BYTES = 22;

// Ethernet, then NSH (RFC 8300) with no metadata. On a detour it has DETOUR_MAGIC, and `source` ends in the detour's id.
header shim_t {
    bit<32> magic;
    slot_t  slot;
    port_t  port;
    bit<40> source;
    bit<8>  doublings;
    bit<48> type_and_base;
    path_t  path;
    bit<8>  service_index;
}

// A neighbour's agent gets a HELLO. Its fabric turns a PING around, as a PONG. An agent's SELECT chooses between a link
// and its detour, and a RESTORE over the link brings the far end back to it.
enum bit<7> Probe { HELLO = 0, PING = 1, PONG = 2, SELECT = 3, RESTORE = 4 }

// What the agents at a detour's ends send through it, in the `port` of a shim whose path is 0. The far end turns a
// CHECK around, as a REPLY. A TAKE has it send by the detour too.
enum bit<9> Oam { CHECK = 0, REPLY = 1, TAKE = 2 }

header probe_t {
    bit<32> magic;
    Probe   kind;
    // From the agent, the port to send on; to the agent, the port it came in on.
    port_t  port;
    // A SELECT has its selection here.
    bit<48> source;
}

struct headers_t {
    shim_t  shim;
    probe_t probe;
    frame_t frame;
}

// What happens to a packet at the end of egress. RETAKE and ARRIVE belong to captures, and never get that far.
enum bit<8> Next { DISCARD = 0, SEND = 1, LOOP = 2, DELIVER = 3, CLASSIFY = 4, TRANSMIT = 5, RETAKE = 6, ARRIVE = 7 }

// Why a packet was dropped. Each slot has a cell of `tally` for each reason. The linker adds number 6,
// for packet-ins. Slot 0's last cell is SPARE_CELL, which is never read.
enum bit<3> Loss { NO_RULE = 0, TO_CONTROLLER = 1, DIGEST = 2, LOOPED = 3, TOO_LONG = 4, UNTRUSTED = 5, OVER_MTU = 7 }

// After the rules' cells, each port has one for the frames that it receives, and one for those too long to leave by it.
const tally_t RECEIVED_CELLS = 8192;
const tally_t OVER_MTU_CELLS = 8704;
// Then each capture has one, for the frames that it would copy if it had no meter.
const tally_t OFFERED_CELLS = 9216;
const tally_t SPARE_CELL = 7;

// Field lists. In place of RESIDENTS, the linker puts the resident's own list plus these fields.
const bit<8> CARRIED = 1;
const bit<8> RESIDENTS = 2;
const bit<8> RETAKEN = 3;
const bit<8> COPIED = 4;

struct metadata_t {
    // These go with the packet from pass to pass.
    @field_list(CARRIED, RESIDENTS) slot_t  from_slot;
    @field_list(CARRIED, RESIDENTS) bit<8>  passes;
    @field_list(CARRIED, RESIDENTS, RETAKEN) bit<32> arrival_bytes;

    // These go with a resident's clones, and with what it resubmits or recirculates.
    @field_list(RESIDENTS) slot_t  running;
    @field_list(RESIDENTS) port_t  entry_port;
    @field_list(RESIDENTS) bit<1>  own_copy;
    @field_list(RESIDENTS) bit<8>  clone_doublings;
    @field_list(RESIDENTS) bit<32> clone_bytes;
    @field_list(RESIDENTS) bit<32> payload_bytes;

    // What the resident asks for, in its own numbers. The linker's glue writes these.
    bit<16> group;
    bit<15> session;
    bit<16> clone_list;
    bit<16> resubmit_list;
    bit<16> recirculate_list;
    bit<1>  digested;
    bit<1>  exited;
    bit<32> header_bytes;

    // The resident's own number for the port that it sends to. The glue writes it for a resident whose egress needs it.
    port_t  out_port;
    tally_t tally;
    @field_list(RETAKEN) Next next;
    // Which captures want a copy of the frame.
    @field_list(COPIED) path_t label;

    // Written by each action that leads to their reading, so the linker spares every pass their zeroing.
    selection_t selection;
    bit<32>     max_bytes;
    bit<15>     copy_session;

    // Only for passes that classify, which write them before they read them. The linker never zeroes these.
    bit<16> spread;
    bit<8>  bucket;
    flow_t  flow;
    key_t   key;
}
