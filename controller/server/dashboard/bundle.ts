import { readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { build } from "esbuild";
import { packagePath } from "../../../base/package-path.ts";
import { BUILT_PAGE } from "./pages.ts";

/* Part of `npm run build`. It bundles the page with its libraries, so an installed package needs none of them. */

const { metafile } = await build({
  absWorkingDir: packagePath(),
  entryPoints: ["index.html", "main.ts", "style.css", "icon.svg"].map(
    (name) => `controller/server/dashboard/page/${name}`,
  ),
  loader: { ".html": "copy", ".svg": "copy" },
  outdir: BUILT_PAGE,
  bundle: true,
  format: "esm",
  target: "es2023",
  minify: true,
  metafile: true,
  banner: { js: "/* The licences of the libraries in this file are in licences.txt, beside it. */" },
});

const folders = Object.keys(metafile.inputs).flatMap(
  (path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? [],
);
const notices = [...new Set(folders)].sort().map(async (folder) => {
  const read = (file: string): Promise<string> => readFile(packagePath(folder, file), "utf8");
  const { name, version, license } = JSON.parse(await read("package.json"));
  const file = (await readdir(packagePath(folder))).find((each) => /^licen[cs]e/i.test(each));
  return `${name} ${version}: ${license}\n\n${file ? await read(file) : ""}`;
});
await writeFile(join(BUILT_PAGE, "licences.txt"), (await Promise.all(notices)).join("\n\n"));
