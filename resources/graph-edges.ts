import { type FlowMatch, matchOf, testsOf } from "./flow-match.ts";
import { parseNamedPort, portNumber } from "./port.ts";
import { functionOf, linksOf, type ServiceGraphSpec } from "./service-graph.ts";

/** One direction of a graph's link. A function's port is given by its name, even if the link gave its number. */
export interface Edge {
  readonly link: number;
  readonly isBack: boolean;
  readonly from: string;
  readonly to: string;
  readonly match: FlowMatch;
}

const ICMP_PROTOCOLS = [1n, 58n];

/** In the order of the links. */
export function edgesOf(spec: ServiceGraphSpec): Edge[] {
  return linksOf(spec).flatMap(({ match = {}, oneWay, ...ends }, link) => {
    const [from, to] = [byPortName(spec, ends.from), byPortName(spec, ends.to)];
    const there = { link, isBack: false, from, to, match: matchOf(match) };
    return oneWay ? [there] : [there, { link, isBack: true, from: to, to: from, match: mirrored(match) }];
  });
}

function byPortName(spec: ServiceGraphSpec, text: string): string {
  const { name, port } = parseNamedPort(text);
  if (port === undefined) return text;
  const ports = functionOf(spec, name)?.ports ?? {};
  const number = portNumber(ports, port);
  return `${name}:${Object.keys(ports).find((each) => ports[each] === number) ?? port}`;
}

/** What the replies to a match look like. ICMP's "ports" are a type and a code, which a reply does not swap. */
function mirrored(match: FlowMatch): FlowMatch {
  const { dlSrc, dlDst, nwSrc, nwDst, tpSrc, tpDst, ...rest } = match;
  const isIcmp = testsOf(match).some(({ field, value }) => field === "protocol" && ICMP_PROTOCOLS.includes(value));
  const ports = isIcmp ? {} : { tpSrc: tpDst, tpDst: tpSrc };
  return matchOf({ ...rest, ...ports, dlSrc: dlDst, dlDst: dlSrc, nwSrc: nwDst, nwDst: nwSrc });
}
