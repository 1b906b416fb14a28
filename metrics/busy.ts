/** From this share of its CPUs in use, a host is busy: its switch may answer probes late, and is given longer to. */
export const BUSY_CPU = 0.85;
