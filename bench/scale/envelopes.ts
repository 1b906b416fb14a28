/* The framing of a Connect stream: a byte of flags, a length, and the message. */

const HEAD_BYTES = 5;

export const STREAM_TYPE = "application/connect+proto";

export function envelope(message: Uint8Array): Buffer {
  const head = Buffer.alloc(HEAD_BYTES);
  head.writeUInt32BE(message.length, 1);
  return Buffer.concat([head, message]);
}

/** Turns the bytes of a stream into its messages. The trailer is left out. */
export function unwrapping(onMessage: (message: Buffer) => void): (data: Buffer) => void {
  let unread: Buffer = Buffer.alloc(0);
  return (data) => {
    unread = unread.length > 0 ? Buffer.concat([unread, data]) : data;
    while (unread.length >= HEAD_BYTES && unread.length >= HEAD_BYTES + unread.readUInt32BE(1)) {
      const end = HEAD_BYTES + unread.readUInt32BE(1);
      if (unread[0] === 0) onMessage(unread.subarray(HEAD_BYTES, end));
      unread = unread.subarray(end);
    }
  };
}
