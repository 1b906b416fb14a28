/** A header in the answer to a StreamChannel, by which an agent tells the embedded switch from BMv2. */
export const EMBEDDED_HEADER = "p4fleet-embedded";
