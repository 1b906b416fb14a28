import { manifest } from "../../support/manifests.ts";
import { at } from "../workloads/rig.ts";

export const hosts = (id: string, more: object = {}) => ({ id, resourceType: "physical_host", min: 1, ...more });

export const slots = (id: string, amount: number, more: object = {}) => ({
  id,
  resourceType: "virtual_instance",
  amount,
  ...more,
});

/** `window` is two times of day, such as "18:00-22:00". */
export function lease(name: string, window: string, reservations: object[], more: object = {}) {
  const [start, end] = window.split("-").map((time) => (time === "now" ? time : at(time)));
  return manifest("Lease", name, { start, end, reservations, ...more });
}
