export const manifest = (kind, name, spec, metadata = {}) => ({
  apiVersion: "p4fleet/v1",
  kind,
  metadata: { name, ...metadata },
  spec,
});

export const endpoint = (name, port) => manifest("Endpoint", name, { port });
export const link = (name, a, b, more = {}) => manifest("Link", name, { a, b, ...more });
export const nf = (name, spec = {}) => manifest("NetworkFunction", name, { p4File: "builtin:wire", ...spec });
export const config = (name, spec) => manifest("NetworkFunctionConfig", name, spec);

export const rule = (name, ingressPort, output, more = {}) =>
  manifest("FlowRule", name, { ingressPort, actions: output ? `OUTPUT=${output}` : "DROP", ...more });

export const deployment = (name, replicas, spec = {}, more = {}) =>
  manifest("NetworkFunctionDeployment", name, {
    replicas,
    selector: { matchLabels: { app: name } },
    template: { metadata: { labels: { app: name } }, spec: { p4File: "builtin:wire", ...spec } },
    ...more,
  });

/** The rules, one way, from an Endpoint through NFs to an Endpoint. Each is named after its source. */
export function chain(...names) {
  const last = names.length - 1;
  return names
    .slice(0, last)
    .map((name, at) =>
      rule(`from-${name}`, at === 0 ? name : `${name}:out`, at + 1 === last ? names[last] : `${names[at + 1]}:in`),
    );
}

export const denyPort = (name, dstPort) =>
  config(name, { tables: { acl: { entries: [{ priority: 1, match: { protocol: 6, dstPort }, action: "deny" }] } } });
