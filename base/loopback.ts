import ipaddr from "ipaddr.js";

/** Whether only this machine can reach what listens on a host. A name other than localhost may mean anything. */
export function isLoopback(host: string): boolean {
  const bare = host.replace(/^\[(.*)\]$/, "$1");
  return bare === "localhost" || (ipaddr.isValid(bare) && ipaddr.process(bare).range() === "loopback");
}
