import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { packagePath } from "../../base/package-path.ts";
import { plan } from "../../controller/engine/plan/plan.ts";
import { loadManifests } from "../../input/manifests.ts";
import { scratchFolder } from "../support/scratch.ts";

const pathOf = (name, ending) =>
  packagePath(["wire", "firewall"].includes(name) ? "p4" : "test", "programs", "compiled", name + ending);

export const compiled = (name) => ({
  json: readFileSync(pathOf(name, ".json")),
  p4info: readFileSync(pathOf(name, ".p4info.txtpb")),
});

export function usePath(folder) {
  vi.stubEnv("PATH", folder);
  onTestFinished(() => vi.unstubAllEnvs());
}

/** Source for the stand-in compiler, which gives the named program for it. */
export const sourceOf = (name) => `// a stand-in\n${pathOf(name, "")}\n`;

/** Puts a stand-in for p4c on PATH, and nothing else. */
export function useStandInCompiler() {
  const script = `#!/bin/sh
{ read -r _; read -r stem; } < "$5"
[ -f "$stem.json" ] || { echo "$5(2): syntax error" >&2; exit 1; }
/bin/cp "$stem.p4info.txtpb" "$2" && /bin/cp "$stem.json" "$4"
`;
  const folder = scratchFolder({ "p4c-bm2-ss": script });
  chmodSync(join(folder, "p4c-bm2-ss"), 0o755);
  usePath(folder);
}

export const yaml = (kind, name, spec) =>
  `apiVersion: p4fleet/v1\nkind: ${kind}\nmetadata: {name: ${name}}\nspec: ${spec}\n`;

export const target = (name, mode = "Shared") => ({
  apiVersion: "p4fleet/v1",
  kind: "P4Target",
  metadata: { name },
  status: { mode },
});

/** Takes `main.yaml`, among these files, through all that `p4fleet plan` does, with one target. */
export async function planFiles(files) {
  const loaded = await loadManifests([join(scratchFolder(files), "main.yaml")]);
  const answer = await plan([...loaded.manifests, target("s1")], { atMs: 0, programs: loaded.programs }).catch(
    (error) => {
      throw loaded.locate(error);
    },
  );
  return { ...loaded, ...answer.plan };
}
