import type { Resource } from "../../../../resources/resource.ts";
import { addressOf } from "./address.ts";
import { choiceOf, shortName } from "./data/snapshot.ts";
import type { Tone } from "./format.ts";

export type Content = Node | string | false | undefined | readonly Content[];

const nodesOf = (content: Content): (Node | string)[] =>
  typeof content === "string" || content instanceof Node ? [content] : (content || []).flatMap(nodesOf);

/** Makes an element from `TAG.CLASS.CLASS`. A string is always text, and never markup. */
export function h(selector: string, ...content: Content[]): HTMLElement {
  const [tag = "div", ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...nodesOf(content));
  return element;
}

export function byId(id: string): HTMLElement {
  const element = document.getElementById(id);
  if (!element) throw new Error(`index.html has no element with the id ${id}`);
  return element;
}

/** Replaces only what differs, so that scrolling, focus and selected text outlast a refresh. */
export function show(id: string, content: Content): void {
  patch(byId(id), h("div", content));
}

function patch(shown: Node, wanted: Node): void {
  const [olds, news] = [[...shown.childNodes], [...wanted.childNodes]];
  for (const extra of olds.slice(news.length)) extra.remove();
  for (const [at, next] of news.entries()) {
    const old = olds[at];
    if (!old) shown.appendChild(next);
    else if (old.cloneNode().isEqualNode(next.cloneNode())) patch(old, next);
    else old.replaceWith(next);
  }
}

/** A link that chooses a resource. */
export function linkTo(kind: string, name: string, ...content: Content[]): HTMLElement {
  const link = h("a", content.length > 0 ? content : shortName(name));
  link.setAttribute("href", addressOf({ kind, name }));
  return link;
}

export const linkToResource = (resource: Resource): HTMLElement => linkTo(resource.kind, choiceOf(resource).name);

export const badge = (tone: Tone, text: string): HTMLElement => h(`span.badge.${tone}`, text);

export const joined = (items: readonly Content[], separator: string): Content[] =>
  items.flatMap((item, at) => (at > 0 ? [separator, item] : [item]));

/** The lists that the user has opened in full. */
const opened = new Set<string>();

/** Opens the list whose "and N more" has been clicked. Returns false for a click on anything else. */
export function openList({ target }: Event): boolean {
  const list = target instanceof HTMLElement ? target.dataset.list : undefined;
  if (list !== undefined) opened.add(list);
  return list !== undefined;
}

/** The first of some items, and a button for the rest. `list` tells this list from the page's others. */
export function atMost<T>(
  list: string,
  max: number,
  items: readonly T[],
  render: (item: T) => Content,
  tag = "li",
): Content[] {
  if (items.length <= max || opened.has(list)) return items.map(render);
  const button = h("button.more", `and ${items.length - max} more`);
  button.dataset.list = list;
  return [...items.slice(0, max).map(render), h(tag, button)];
}
