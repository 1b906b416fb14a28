import { resolve } from "node:path";
import { invalid } from "../../base/fleet-error.ts";
import { suggest } from "../../base/suggest.ts";
import type { Manifest } from "../../input/documents.ts";
import { type Located, readDocuments } from "../../input/documents.ts";
import { isUrl, relativeTo } from "../../input/source.ts";
import { BUILTIN_PREFIX, builtinNames } from "../../p4/builtins.ts";
import { PLAIN_ACTIONS } from "../../resources/reservation-policy.ts";
import { API_VERSION } from "../../resources/resource.ts";
import type { Importer, Input } from "./importer.ts";
import { Part } from "./part.ts";
import { type Inputs, inputsOf } from "./tosca-inputs.ts";

/** Tacker's specification writes `tosca.node`, and its code `tosca.nodes`. */
const VDU = /^tosca\.nodes?\.nfv\.VDU\b/i;
const SCALING = /^tosca\.policies\.(tacker\.)?Scaling$/i;
const RESERVATION = /^tosca\.policies\.(tacker\.)?Reservation$/i;

const RESOURCE_TYPES = ["physical_host", "virtual_instance"];
/** Keys that do not affect how the VNF runs. */
const PROSE = ["tosca_definitions_version", "description"];

interface Reading {
  readonly input: Input;
  readonly inputs: Inputs;
  readonly warnings: string[];
}

/** Reads a VNFD as Tacker takes it, and as its specification of reservations shows it. */
export const tosca: Importer = {
  description: "a TOSCA VNFD",
  recognizes: (text) => /\b(tosca_definitions_version|node_templates)["']?\s*:/.test(text),

  convert(input) {
    const [document, ...more] = readDocuments(input.bytes, input.file);
    if (!document || more.length > 0) throw invalid(`${input.file}: a VNFD is one YAML document; give one at a time`);
    const root = new Part(document, document.value);
    const section = (key: string): Part => firstOf(key, [root.get("topology_template"), root]);
    const reading: Reading = { input, inputs: inputsOf(section("inputs"), input.parameters), warnings: [] };

    const parts = [...section("node_templates").entries(), ...section("policies").entries()];
    const typeOf = ({ value }: Part): string => String(Object(value).type ?? "no type");
    const typed = (type: RegExp): Part[] => parts.filter((part) => type.test(typeOf(part)) && part.get("type"));
    const [vdus, scalings, reservations] = [typed(VDU), typed(SCALING), typed(RESERVATION)];
    if (vdus.length === 0) throw root.error("this has no VDU; add a node of type tosca.nodes.nfv.VDU.Tacker");

    const manifests = [
      ...vdus.map((vdu) => deploymentFor(vdu, reading)),
      ...scalings.map((policy) => scalingPolicyFor(policy, vdus, reading)),
      ...reservations.map((policy) => reservationPolicyFor(policy, scalings, reading)),
    ];
    const used = new Set([...vdus, ...scalings, ...reservations]);
    const skipped = [
      ...parts.filter((part) => !used.has(part)).map((part) => `${part.where}: ${part.name} (${typeOf(part)})`),
      ...root
        .unread()
        .filter(({ name }) => !PROSE.includes(name))
        .map(({ where, name }) => `${where}: ${name}`),
    ];
    return {
      manifests,
      skipped: skipped.sort((a, b) => a.localeCompare(b, "en", { numeric: true })),
      warnings: reading.warnings,
    };
  },
};

/** A key that templates put in different places. */
function firstOf(key: string, places: readonly [Part, ...Part[]]): Part {
  return places.map((place) => place.get(key)).find(({ exists }) => exists) ?? places[0].get(key);
}

/** `fields` are the parts that the spec's own fields came from. */
function manifest(kind: string, from: Part, spec: object, fields: Record<string, Part> = {}): Located<Manifest> {
  return {
    value: { apiVersion: API_VERSION, kind, metadata: { name: from.name }, spec },
    locate: ([, field = ""]) => (Object.hasOwn(fields, field) ? fields[field]?.where : undefined) ?? from.where,
  };
}

function deploymentFor(vdu: Part, reading: Reading): Located<Manifest> {
  const labels = { app: vdu.name };
  const spec = { p4File: programOf(vdu, reading), reservation: reservationOf(vdu, reading) };
  return manifest("NetworkFunctionDeployment", vdu, {
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec },
  });
}

function programOf(vdu: Part, { input, inputs, warnings }: Reading): string {
  const property = vdu.get("properties").get("image");
  const artifacts = property.exists ? [] : vdu.get("artifacts").entries();
  const artifact = artifacts.find((each) => /Image/.test(String(each.get("type").value)));
  const part = artifact?.get("file") ?? property;
  const given = input.programs.get(vdu.name) ?? input.programs.get(String(inputs.valueIfGiven(part)));
  if (given !== undefined) return given.startsWith(BUILTIN_PREFIX) ? given : absolute(given);

  const image = inputs.valueOf(part);
  const remedy = `name its P4 program with --program ${vdu.name}=P4FILE`;
  if (typeof image !== "string") throw vdu.error(`${vdu.name} has no image; ${remedy}`);
  if (image.startsWith(BUILTIN_PREFIX)) return image;
  if (builtinNames().includes(image)) return BUILTIN_PREFIX + image;
  if (!/\.(p4|json|bin)$/i.test(image)) {
    warnings.push(`${part.where}: the image ${image} does not look like a P4 program; ${remedy}`);
    return image;
  }
  return absolute(relativeTo(input.source, image));
}

/** The path is made absolute, since the manifests may be saved anywhere. */
const absolute = (source: string): string => (isUrl(source) ? source : resolve(source));

function reservationOf(vdu: Part, { inputs }: Reading): string | undefined {
  // The second spelling is in the specification's own example.
  const spellings = ["reservation_metadata", "reservation_medata"];
  const metadata = spellings.map((key) => vdu.get("properties").get(key)).find(({ exists }) => exists);
  if (!metadata) return undefined;
  const type = inputs.valueIfGiven(metadata.get("resource_type"));
  if (type !== undefined && !RESOURCE_TYPES.includes(String(type))) {
    throw metadata
      .get("resource_type")
      .error(`${type} is not a resource_type; ${suggest(String(type), RESOURCE_TYPES)}`);
  }
  const id = inputs.valueOf(metadata.get("id"));
  if (id === undefined) throw metadata.error("this has no id; give that of one of a Lease's reservations");
  return String(id);
}

/** One name or a list of them, each of which must be known. */
function namesIn(part: Part, known: readonly string[], what: string, inputs: Inputs): string[] {
  const items = Array.isArray(part.value) ? part.value.map((_, at) => part.get(at)) : [part];
  return items.flatMap((item) =>
    [inputs.valueOf(item) ?? []].flat().map((value) => {
      const name = String(value);
      if (!known.includes(name)) throw item.error(`there is no ${what} called ${name}; ${suggest(name, known)}`);
      return name;
    }),
  );
}

function scalingPolicyFor(policy: Part, vdus: readonly Part[], { inputs }: Reading): Located<Manifest> {
  const find = (key: string): Part => firstOf(key, [policy.get("properties"), policy]);
  const counts = {
    increment: find("increment"),
    minInstances: find("min_instances"),
    maxInstances: find("max_instances"),
    defaultInstances: find("default_instances"),
    cooldown: find("cooldown"),
  };
  // A parameter file may quote its numbers.
  const numberIn = (value: unknown): unknown => (/^\d+$/.test(String(value)) ? Number(value) : value);
  const spec = {
    targets: namesIn(
      find("targets"),
      vdus.map(({ name }) => name),
      "VDU",
      inputs,
    ),
    ...Object.fromEntries(Object.entries(counts).map(([field, part]) => [field, numberIn(inputs.valueOf(part))])),
  };
  return manifest("ScalingPolicy", policy, spec, { ...counts, targets: find("targets") });
}

function reservationPolicyFor(policy: Part, scalings: readonly Part[], { inputs }: Reading): Located<Manifest> {
  const nested = policy.get("reservation");
  const find = (key: string): Part =>
    firstOf(key, [nested, nested.get("properties"), policy.get("properties"), policy]);
  const known = [...scalings.map(({ name }) => name), ...PLAIN_ACTIONS];
  const actions = (key: string): string[] => namesIn(find(key), known, "scaling policy", inputs);
  const lease = inputs.valueOf(find("lease_id"));
  if (lease === undefined) throw policy.error(`${policy.name} has no lease_id; give the name of a Lease`);
  const spec = {
    lease: String(lease),
    startActions: actions("start_actions"),
    beforeEndActions: actions("before_end_actions"),
    endActions: actions("end_actions"),
  };
  return manifest("ReservationPolicy", policy, spec, { lease: find("lease_id") });
}
