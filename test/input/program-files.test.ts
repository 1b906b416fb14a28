import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { toBinary, toJsonString } from "@bufbuild/protobuf";
import { fromText } from "@bufbuild/protobuf/txtpb";
import { describe, expect, onTestFinished, test } from "vitest";
import { packagePath } from "../../base/package-path.ts";
import { hasCompiler } from "../../cli/import/labs/choose-files.ts";
import { loadManifests } from "../../input/manifests.ts";
import { causeIn } from "../../p4/compile.ts";
import { dropUnknownFields } from "../../p4/p4info/drop-unknown-fields.ts";
import { readP4Info } from "../../p4/p4info/read.ts";
import { TNA_EXTERNS } from "../../p4/p4info/tna-externs.ts";
import { digestOf, packProgram } from "../../p4/program.ts";
import { P4InfoSchema } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { scratchFolder } from "../support/scratch.ts";
import { buildFiles, loadBuild, TNA_P4INFO } from "../support/tofino-build.ts";
import { compiled, planFiles, sourceOf, usePath, useStandInCompiler, yaml } from "./rig.ts";

// Not quick: it runs a compiler.

const { json, p4info } = compiled("wire");
const message = readP4Info(p4info);
const DIGEST = digestOf(packProgram({ p4info: message, deviceConfig: json }));

/** What the NF's `p4File` has become, once the NF is placed. */
async function placed(spec, files = {}) {
  const { manifests, placements } = await planFiles({ "main.yaml": yaml("nf", "a", JSON.stringify(spec)), ...files });
  expect(placements).toHaveLength(1);
  return manifests[0].spec.p4File;
}

async function serve(files) {
  const server = createServer(({ url }, response) => {
    const body = files[url.replace(/\?.*/, "")];
    response.writeHead(body ? 200 : 404).end(body);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

test("a builtin program is named, not uploaded", async () => {
  expect(await placed({ p4File: "builtin:wire" })).toBe("builtin:wire");
});

test.each(["w.p4info.txtpb", "w.p4.p4info.txt", "w_p4rt.txt", "p4info.txt"])(
  "a compiled program finds %s beside it",
  async (name) => {
    const files = { "build/w.json": json, [`build/${name}`]: p4info };
    expect(await placed({ p4File: "build/w.json" }, files)).toBe(`w.json@${DIGEST}`);
  },
);

test.each([
  ["text", p4info],
  ["UTF-16 text", Buffer.from(`\uFEFF${p4info}`.replaceAll("\n", "\r\n"), "utf16le")],
  ["JSON", toJsonString(P4InfoSchema, message)],
  ["binary", toBinary(P4InfoSchema, message)],
])("p4Info may name a file of %s", async (_, info) => {
  expect(await placed({ p4File: "w.json", p4Info: "info" }, { "w.json": json, info })).toBe(`w.json@${DIGEST}`);
});

test("a program with a byte-order mark, at a Windows path, is the same program", async () => {
  const files = { "build/w.json": `\uFEFF${json}`, "build/w.p4info": p4info };
  expect(await placed({ p4File: "build\\w.json" }, files)).toBe(`w.json@${DIGEST}`);
});

test.each(["base64:", "data:application/json;base64,", ""])(
  "base64 is read after %j, in lines or not",
  async (prefix) => {
    const spec = {
      p4File: prefix + json.toString("base64").replace(/.{76}/g, "$&\n"),
      p4Info: prefix + p4info.toString("base64"),
    };
    expect(await placed(spec)).toBe(`inline@${DIGEST}`);
  },
);

test("source is compiled, from a file, from base64 and from a URL", async () => {
  useStandInCompiler();
  const source = sourceOf("wire");
  const base = await serve({ "/w.p4": source });
  for (const p4File of ["w.p4", `base64:${Buffer.from(source).toString("base64")}`, `${base}/w.p4?raw=1`]) {
    expect(await placed({ p4File }, { "w.p4": source })).toContain(DIGEST);
  }
});

test("a URL's P4Info is fetched from beside it, and a missing program is named", async () => {
  const base = await serve({ "/w.json": json, "/w.p4info.txt": p4info });
  expect(await placed({ p4File: `${base}/w.json` })).toBe(`w.json@${DIGEST}`);
  await expect(placed({ p4File: `${base}/x.json` })).rejects.toThrow(/:4: spec.p4File: .*x.json answered 404/);
});

test("a manifest from a URL cannot name a local file", async () => {
  const folder = scratchFolder({ "w.json": json, "w.p4info": p4info });
  for (const scheme of ["", "file://", "fi\tle://"]) {
    const base = await serve({ "/m.yaml": yaml("nf", "a", JSON.stringify({ p4File: `${scheme}${folder}/w.json` })) });
    await expect(loadManifests([`${base}/m.yaml`])).rejects.toThrow(/404|cannot name a local file/);
  }
});

test.each([
  [{ p4File: "builtin:wir" }, {}, /:4: spec.p4File: .*did you mean wire/],
  [{ p4File: "w.json" }, {}, /:4: spec.p4File: there is no file .*w.json/],
  [{ p4File: "w.json" }, { "w.json": "" }, /w.json is empty/],
  [{ p4File: "w.json" }, { "w.json": json }, /there is no P4Info beside .*name it in p4Info/],
  [{ p4File: "w.json", p4Info: "i" }, { "w.json": json, i: "tables {" }, /spec.p4Info: this is not a P4Info/],
  [{ p4File: "base64:%%" }, {}, /this is not base64/],
  [{ p4File: "w.p4" }, { "w.p4": "oops" }, /:4: spec.p4File: .*\n.*w.p4\(2\): syntax error/],
])("%j is refused with its cause", async (spec, files, cause) => {
  useStandInCompiler();
  await expect(placed(spec, files)).rejects.toThrow(cause);
});

test("p4c's warnings are left out of a refusal, but for one that says where a removed extern is used", () => {
  const unused = "./w.p4(5): [--Wwarn=unused] warning: 'T' is unused\ntypedef bit<9> T;\n               ^\n";
  const format = "[--Wwarn=deprecated] warning: .txt format is being deprecated; use .txtpb instead\n";
  const syntax = "./w.p4(9):syntax error, unexpected }\n    }\n    ^";
  expect(causeIn(unused + format + syntax)).toBe(syntax);
  expect(causeIn(format)).toBe(format.trim());

  const use = "./w.p4(7): [--Wwarn=deprecated] warning: clone3: Using deprecated feature clone3. Please use another\n";
  const unknown = "v1model.p4(595): [--Werror=unknown] error: clone3: unknown extern function\n";
  expect(causeIn(unused + use + format + unknown)).toContain(`${use}${unknown}This p4c no longer has clone3.`);
});

test("source with no compiler says what to install", async () => {
  usePath(scratchFolder());
  await expect(placed({ p4File: "w.p4" }, { "w.p4": sourceOf("wire") })).rejects.toThrow(/not on PATH; install p4c/);
});

test.skipIf(!hasCompiler())(
  "p4c compiles source, and its errors are passed on (needs p4c-bm2-ss on PATH)",
  async () => {
    const source = readFileSync(packagePath("p4", "programs", "wire.p4"), "utf8");
    expect(await placed({ p4File: "w.p4" }, { "w.p4": source.replaceAll("\n", "\r\n") })).toMatch(/^w.p4@sha256:/);
    const broken = { "w.p4": source.replace("mark_to_drop", "mark_to_dorp") };
    await expect(placed({ p4File: "w.p4" }, broken)).rejects.toThrow(/w.p4\(\d+\).*mark_to_dorp/);
  },
);

test.each([
  ["s3://bucket/wire.json", "does not fetch s3:// URLs"],
  ["git+ssh://git@127.0.0.1/wire.p4", "does not fetch git+ssh:// URLs"],
  ["https://me:hunter2@127.0.0.1/wire.json", /^(?!.*hunter2).*cannot hold a user or a password/],
  ["file://wire.json", "write file:///PATH"],
])("%s is not called a missing file, as a program or as a manifest", async (url, cause) => {
  await expect(placed({ p4File: url })).rejects.toThrow(cause);
  await expect(loadManifests([url])).rejects.toThrow(cause);
});

describe("what bf-p4c writes", () => {
  const CONF = "router.tofino/router.conf";
  const FILES = buildFiles();
  const without = (name) => ({ ...FILES, [`router.tofino/${name}`]: undefined });
  const load = (files, ...names) =>
    loadBuild(Object.fromEntries(Object.entries(files).filter(([, content]) => content !== undefined)), ...names);
  const digestIn = async (...args) => digestOf((await load(...args)).packed);
  const installed = Object.entries(buildFiles({ outputDir: "share/tofinopd/router" })).map(([name, content]) => [
    name.replace("router.tofino", /conf|p4info/.test(name) ? "share/p4/targets/tofino" : "share/tofinopd/router"),
    content,
  ]);

  test.each([
    ["its .conf", FILES, CONF],
    ["a folder with a slash", FILES, ".\\router.tofino/"],
    ["a folder that was built elsewhere", buildFiles({ outputDir: "/home/someone/out" })],
    ["a folder that was built in itself", buildFiles({ outputDir: "." })],
    ["a folder that came through a Mac", { ...FILES, "router.tofino/._router.conf": "\0" }],
    ["a .conf that was saved on Windows", { ...FILES, [CONF]: `\uFEFF${FILES[CONF].replaceAll("\n", "\r\n")}` }],
    ["a .conf that starts with a comment", { ...FILES, [CONF]: `// ours\n${FILES[CONF]}` }],
    ["a P4Info of another name", { ...without("p4info.txt"), "router.tofino/my_p4info.pb.txt": TNA_P4INFO }],
    ["a P4Info beside the folder", { ...without("p4info.txt"), "router.p4info.txt": TNA_P4INFO }],
    [
      "a bfrt.json that was written beside the folder",
      {
        ...without("bfrt.json"),
        [CONF]: FILES[CONF].replace("router.tofino/bfrt.json", "bfrt.json"),
        "bfrt.json": FILES["router.tofino/bfrt.json"],
      },
    ],
    ["an installed program", Object.fromEntries(installed), "share/p4/targets/tofino/router.conf"],
  ])("is the same program as %s", async (_, files, p4File = "router.tofino") => {
    expect(await digestIn(files, p4File)).toBe(await digestIn(FILES));
  });

  test("is planned for the driver that a target's status names", async () => {
    const status = { arch: "tna", mode: "Dedicated", switch: { address: "", deviceId: "0", driver: "bf-switchd" } };
    const target = `${yaml("P4Target", "t1", "{}")}status: ${JSON.stringify(status)}\n`;
    const main = { "main.yaml": `${target}---\n${yaml("nf", "a", "{p4File: router.tofino}")}` };
    expect((await planFiles({ ...FILES, ...main })).placements).toMatchObject([{ target: "t1" }]);
    await expect(planFiles({ ...buildFiles({ pipes: ["x", "y"] }), ...main })).rejects.toThrow(
      /main.yaml:10: spec.p4File: on target t1, the bf-switchd driver cannot load a program with several pipelines/,
    );
  });

  test("may be a v1model program, which needs a Tofino with bf_switchd", async () => {
    const share = "share/tofinopd/router/pipe";
    const listed = { "table-config": `${share}/context.json`, "tofino-bin": `${share}/tofino.bin` };
    const conf = { chip_list: [{ chip_family: "tofino" }], p4_program_list: [{ "program-name": "router", ...listed }] };
    const planOn = (driver: string) => {
      const status = { arch: "tna", mode: "Dedicated", switch: { address: "", deviceId: "1", driver } };
      const target = `${yaml("P4Target", "t1", "{}")}status: ${JSON.stringify(status)}\n`;
      const main = `${target}---\n${yaml("nf", "a", "{p4File: router.tofino, targetSelector: {mode: dedicated}}")}`;
      return planFiles({
        ...FILES,
        [CONF]: JSON.stringify(conf),
        "router.tofino/p4info.txt": p4info,
        "main.yaml": main,
      });
    };
    expect((await planOn("bf-switchd")).placements).toMatchObject([{ target: "t1" }]);
    await expect(planOn("stratum")).rejects.toThrow("cannot load a program that has no bfrt.json");
  });

  test.each(["pipe/tofino.bin", "bfrt.json"])("does not take %s from the folder that it is a copy of", async (name) => {
    const copy = buildFiles({ outputDir: join(scratchFolder(FILES), "router.tofino") });
    await expect(load({ ...copy, [`router.tofino/${name}`]: undefined })).rejects.toThrow(
      `${name}, which is not in its folder`,
    );
    // A .conf alone is no copy, and its paths hold.
    const alone = { [CONF]: copy[CONF], "router.tofino/p4info.txt": TNA_P4INFO };
    expect(await digestIn(alone)).toBe(await digestIn(FILES));
  });

  test("is fetched from the URL of its .conf", async () => {
    const url = await serve(Object.fromEntries(Object.entries(FILES).map(([name, content]) => [`/${name}`, content])));
    expect(await digestIn({}, `${url}/${CONF}`)).toBe(await digestIn(FILES));
  });

  test("has its externs read as standard objects, from text, JSON or binary", async () => {
    const { p4info } = await load(FILES);
    expect(p4info).toMatchObject({
      actionProfiles: [{ preamble: { id: 0x11000001 }, withSelector: true, maxGroupSize: 16, size: 256n }],
      counters: [{ spec: { unit: 3 }, size: 8n }],
      meters: [{ spec: { unit: 1, type: 0 } }, { spec: { unit: 2 } }],
      directMeters: [{ directTableId: 0x02000002 }],
      registers: [{ size: 4 }],
      digests: [{ preamble: { alias: "learn" } }],
    });
    expect(p4info.tables.slice(0, 3)).toMatchObject([
      { directResourceIds: [0x13000001] },
      { directResourceIds: [0x15000001] },
      { implementationId: 0x11000001 },
    ]);
    const registry = TNA_EXTERNS;
    const raw = fromText(P4InfoSchema, dropUnknownFields(P4InfoSchema, TNA_P4INFO, registry), { registry });
    expect(readP4Info(toBinary(P4InfoSchema, raw))).toEqual(readP4Info(Buffer.from(TNA_P4INFO)));
    raw.externs = raw.externs.filter(({ externTypeId }) => externTypeId !== 0x8c);
    expect(readP4Info(Buffer.from(toJsonString(P4InfoSchema, raw, { registry }))).meters).toEqual(p4info.meters);
  });

  const oldSelector = TNA_P4INFO.replace("action_profile_id: 0x81000001", "");
  test.each([
    [FILES, ["router.tofino/pipe/tofino.bin"], /tofino.bin is not a whole program for Tofino; give p4File the folder/],
    [{ ...FILES, "r.bin": Buffer.alloc(64, 0xfe) }, ["r.bin", "router.tofino/p4info.txt"], /not a whole program/],
    [FILES, ["router.tofino/pipe/context.json", "router.tofino/p4info.txt"], /not a whole program/],
    [FILES, ["router.tofino/pipe"], /pipe is a folder with no .conf/],
    [{ "r.p4": "#include <tna.p4>\n" }, ["r.p4"], /is source for Tofino.*run bf-p4c/],
    [{ ...FILES, "router.tofino/old.conf": "{}" }, [], /has old.conf and router.conf; name one/],
    [{ ...FILES, [CONF]: "{}" }, [], /is not a .conf as bf-p4c writes it \(it lists no program\)/],
    [buildFiles({ chip: "tofino3" }), [], /is for the chip tofino3/],
    [without("pipe/tofino.bin"), [], /lists build.router.tofino.pipe.tofino.bin, which is not in its folder/],
    [{ ...FILES, "router.tofino/pipe/context.json": '{"of":' }, [], /context.json is not JSON/],
    [without("p4info.txt"), [], /run bf-p4c with --p4runtime-files/],
    [{ ...FILES, "router.tofino/p4info.txt": oldSelector }, [], /hasher under externs.*--p4runtime-force-std-externs/],
  ])("is refused with the cause (%#)", async (files, names, cause) => {
    await expect(load(files, ...names)).rejects.toThrow(cause);
  });
});
