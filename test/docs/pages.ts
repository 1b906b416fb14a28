import { readdirSync, readFileSync } from "node:fs";
import { packagePath } from "../../base/package-path.ts";

export const PAGES = [
  "README.md",
  ...readdirSync(packagePath("docs")).flatMap((file) => (file.endsWith(".md") ? `docs/${file}` : [])),
];

export const textOf = (page) => readFileSync(packagePath(page), "utf8");

/** The fenced blocks of a page that are in one language. */
export const blocksOf = (page, language) =>
  [...textOf(page).matchAll(/^```(\w*)\n(.*?)^```$/gms)].flatMap(([, written, body]) =>
    written === language ? [body] : [],
  );
