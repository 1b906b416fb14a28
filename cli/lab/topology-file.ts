import { invalid } from "../../base/fleet-error.ts";
import { packagePath } from "../../base/package-path.ts";
import type { Topology } from "../../bmv2/lab/topology.ts";
import { located, readDocuments } from "../../input/documents.ts";
import { parseTopology } from "./topology-schema.ts";

export const DEFAULT_TOPOLOGY = packagePath("examples", "lab", "topologies", "triangle.yaml");

/** A refusal names the file and line. */
export function topologyIn(bytes: Uint8Array, source: string): Topology {
  const [document, second] = readDocuments(bytes, source);
  if (!document) throw invalid(`${source} is empty; give it switches, hosts and links, as in ${DEFAULT_TOPOLOGY}`);
  if (second) throw invalid(`${second.locate([])}: a topology is one document; give manifests to \`p4fleet apply\``);
  try {
    return parseTopology(document.value);
  } catch (error) {
    throw located(error, document);
  }
}
