import cytoscape, { type ElementDefinition, type NodeCollection } from "cytoscape";
import type { Choice } from "../address.ts";
import type { Network } from "../data/network.ts";
import { elementsOf, type View } from "./elements.ts";
import { createLayout } from "./layout.ts";
import type { Spotlight } from "./spotlight.ts";
import { mapStyle } from "./style.ts";

/** Below this zoom the names of NFs cannot be read. */
const NEAR_ZOOM = 0.75;
const MAX_FIT_ZOOM = 1.3;
const PADDING_PX = 20;

export interface FleetMap {
  draw(network: Network, spotlight: Spotlight): void;
  /** Brings the spotlight into view, or everything if there is none. The view follows it until the user moves it. */
  frame(): void;
}

export function createMap(container: HTMLElement, choose: (choice: Choice | undefined) => void): FleetMap {
  const cy = cytoscape({
    container,
    style: mapStyle(),
    minZoom: 0.05,
    maxZoom: 2.5,
    autoungrabify: true,
    autounselectify: true,
    boxSelectionEnabled: false,
  });
  const layOut = createLayout();
  /** Each element as it was last drawn, so that a refresh touches only those that changed. */
  let drawn = new Map<string, string>();
  let view: View | undefined;
  let isFollowing = true;

  function render(next: View): void {
    view = next;
    const wanted = new Map(elementsOf(next).map((element) => [element.data.id ?? "", element]));
    const texts = new Map([...wanted].map(([id, element]) => [id, JSON.stringify(element)]));
    const added: ElementDefinition[] = [];
    cy.batch(() => {
      for (const id of drawn.keys()) if (!wanted.has(id)) cy.getElementById(id).remove();
      for (const [id, element] of wanted) {
        // Cytoscape keeps the objects that it is given, and changes them.
        if (!drawn.has(id)) added.push(structuredClone(element));
        else if (drawn.get(id) !== texts.get(id)) cy.getElementById(id).json(structuredClone(element));
      }
      cy.add(added);
    });
    drawn = texts;
  }

  function zoomTo(elements: NodeCollection): void {
    const { x1, y1, w, h } = elements.boundingBox();
    const zoom = Math.min(MAX_FIT_ZOOM, (cy.width() - 2 * PADDING_PX) / w, (cy.height() - 2 * PADDING_PX) / h);
    const pan = { x: cy.width() / 2 - (x1 + w / 2) * zoom, y: cy.height() / 2 - (y1 + h / 2) * zoom };
    if (zoom > 0) cy.viewport({ zoom, pan });
  }

  function frame(): void {
    isFollowing = true;
    if (cy.nodes().empty()) return;
    zoomTo(cy.nodes());
    // Where the whole fleet can be read, nothing is gained by coming closer.
    if (cy.zoom() < NEAR_ZOOM && cy.nodes(".lit").nonempty()) zoomTo(cy.nodes(".lit"));
    showDetail();
  }

  function showDetail(): void {
    const isFar = cy.zoom() < NEAR_ZOOM;
    if (view && view.isFar !== isFar) render({ ...view, isFar });
  }

  cy.on("tap", ({ target }) =>
    choose(target === cy ? undefined : { kind: target.data("kind"), name: target.data("name") }),
  );
  cy.on("mouseover mouseout", "*", ({ type, target }) => {
    container.title = type === "mouseover" ? target.data("name") : "";
    container.style.cursor = type === "mouseover" ? "pointer" : "";
  });
  cy.on("dragpan scrollzoom pinchzoom", () => {
    isFollowing = false;
    showDetail();
  });
  cy.on("resize", () => isFollowing && frame());

  const outline = (of: View | undefined): string =>
    JSON.stringify(
      of && [[...of.spotlight.targets], [...of.network.targets.values()].map((node) => node.endpoints.length)],
    );

  return {
    frame,
    draw(network, spotlight) {
      const before = view;
      const positions = layOut(network, Math.max(1, cy.width()) / Math.max(1, cy.height()));
      render({ network, positions, spotlight, isFar: view?.isFar ?? false });
      if (isFollowing && (before?.positions !== positions || outline(before) !== outline(view))) frame();
    },
  };
}
