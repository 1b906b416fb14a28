import type { NodeSingular, StylesheetJson } from "cytoscape";

/** How the classes of elements.ts look, in the colours of style.css. A later rule overrides an earlier one. */
export function mapStyle(): StylesheetJson {
  const page = getComputedStyle(document.documentElement);
  const colour = (name: string): string => page.getPropertyValue(`--${name}`).trim();
  const font = { "font-family": page.fontFamily.replaceAll('"', ""), color: colour("ink") };
  const tones = ["light", "busy", "full"].flatMap(
    (tone): StylesheetJson => [
      {
        selector: `.target.${tone}`,
        style: { "background-color": colour(`${tone}-wash`), "border-color": colour(tone) },
      },
      { selector: `.nf.near.${tone}`, style: { "background-color": colour(`${tone}-wash`) } },
      { selector: `.nf.far.${tone}`, style: { "background-color": colour(tone) } },
      { selector: `.link.${tone}`, style: { "line-color": colour(tone), "z-index": 1 } },
    ],
  );
  const accent = colour("accent");
  return [
    {
      selector: "node",
      style: {
        ...font,
        shape: "round-rectangle",
        label: "data(label)",
        "text-valign": "center",
        "font-size": 11,
        "overlay-opacity": 0,
      },
    },
    {
      selector: ".target",
      style: {
        width: "data(width)",
        height: "data(height)",
        "font-size": "data(fontSize)",
        "font-weight": "bold",
        "text-margin-y": (node: NodeSingular) => node.data("labelShift"),
        "background-color": colour("paper"),
        "border-color": colour("idle"),
        "border-width": 1.2,
      },
    },
    { selector: ".target.far", style: { "border-width": 3, "font-weight": "normal" } },
    { selector: ".target.idle", style: { "border-style": "dashed", "background-color": colour("rule") } },
    { selector: ".nf", style: { width: 126, height: 18, "background-color": colour("ground"), "z-index": 1 } },
    { selector: ".nf.far", style: { width: 14, height: 14, label: "", shape: "rectangle" } },
    {
      selector: ".endpoint",
      style: {
        width: "data(width)",
        height: 22,
        "background-color": colour("muted"),
        color: colour("paper"),
        "z-index": 2,
      },
    },
    { selector: ".endpoint.far", style: { height: 50, "font-size": 30 } },
    {
      selector: "edge",
      style: { ...font, width: 1.5, "line-color": colour("idle"), "curve-style": "bezier", "overlay-opacity": 0 },
    },
    { selector: ".link", style: { width: "data(width)" } },
    {
      selector: ".link.near",
      style: {
        label: "data(label)",
        "font-size": 10,
        "line-height": 1.25,
        "text-wrap": "wrap",
        "text-events": "yes",
        "text-background-color": colour("ground"),
        "text-background-opacity": 1,
        "text-background-padding": "3px",
        "text-background-shape": "roundrectangle",
      },
    },
    ...tones,
    { selector: ".nf.standby", style: { "border-width": 1, "border-style": "dashed", "border-color": accent } },
    { selector: ".link.unknown", style: { "line-style": "dotted" } },
    { selector: ".link.down", style: { "line-color": colour("full"), "line-style": "dashed", color: colour("full") } },
    { selector: ".link.down.far", style: { width: 6, "line-dash-pattern": [14, 10] } },
    { selector: ".target.lit", style: { "border-color": accent, "border-width": 2 } },
    { selector: ".target.lit.far", style: { "border-width": 7 } },
    { selector: ".nf.lit, .endpoint.lit", style: { "background-color": accent, color: colour("paper") } },
    { selector: "edge.lit", style: { "source-arrow-color": accent, "target-arrow-color": accent, "z-index": 2 } },
    { selector: ".lead.lit, .link.lit.idle", style: { "line-color": accent } },
    { selector: ".lead.lit.far", style: { width: 9 } },
    // A halo marks a path, and leaves the link its own colour and width, which tell its load.
    { selector: ".link.lit", style: { "underlay-color": accent, "underlay-opacity": 0.3, "underlay-padding": 6 } },
    { selector: ".link.lit.far", style: { "underlay-opacity": 0.6, "underlay-padding": 14 } },
    { selector: ".forth", style: { "target-arrow-shape": "triangle" } },
    { selector: ".back", style: { "source-arrow-shape": "triangle" } },
    { selector: ".dim", style: { color: colour("muted") } },
    { selector: ".target.dim", style: { "text-opacity": 0.6, "border-opacity": 0.5 } },
    { selector: ".nf.dim", style: { opacity: 0.45 } },
    { selector: ".nf.dim.inside", style: { opacity: 1 } },
    { selector: ".endpoint.dim", style: { "background-color": colour("rule") } },
    { selector: "edge.dim", style: { "line-opacity": 0.4 } },
    // A path is drawn over the targets that it only passes.
    { selector: ".lit, .inside", style: { "z-compound-depth": "top" } },
  ];
}
