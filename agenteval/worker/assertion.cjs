// Runs the code of one promptfoo assertion. As scorer.cjs, but what the code throws is part of the result.
const fs = require("fs");
const path = require("path");
const { pathToFileURL } = require("url");

const { code, file, name, output, context, isTransform } = JSON.parse(fs.readFileSync(0, "utf8"));

// This says nothing about the answer, so it is an error and not a result.
if (/\.[cm]?ts$/.test(file ?? "") && !process.features.typescript) {
  const threw = `an error: ${file} is TypeScript, which Node ${process.versions.node} cannot run. Use Node 22.18 or later.`;
  fs.writeFileSync(process.argv[2], JSON.stringify({ threw }));
  process.exit(0);
}

async function load() {
  if (file) {
    const loaded = await import(pathToFileURL(path.resolve(file)));
    return name ? (loaded[name] ?? loaded.default[name]) : (loaded.default.default ?? loaded.default);
  }
  if (isTransform) return new Function("output", "context", code.includes("\n") ? code : `return ${code}`);
  const body = code.trimEnd();
  if (body.includes("\n")) return new Function("output", "context", body);
  // One line is an expression, which may follow declarations.
  const ends = /^\s*(const|let|var)\s/.test(body) ? [...body.matchAll(/;/g)].map((found) => found.index) : [];
  for (const end of ends) {
    const last = body.slice(end + 1).replace(/[;\s]+$/, "");
    try {
      return new Function("output", "context", `${body.slice(0, end + 1)} return (${last}\n)`);
    } catch {}
  }
  return new Function("output", "context", `return ${body}`);
}

let loadFailed = true;
load()
  .then((run) => {
    loadFailed = typeof run !== "function";
    return run(output, context);
  })
  .then((value) => {
    // JSON has no NaN or Infinity, so the scores also go as text.
    const number = typeof value === "number" ? String(value) : undefined;
    const namedScores = Object.values(value?.namedScores ?? {}).filter((score) => typeof score === "number");
    return JSON.stringify({ result: { value, number, namedScores: namedScores.map(String) } });
  })
  .catch((error) => JSON.stringify({ result: { threw: String(error), loadFailed } }))
  .then((reply) => {
    fs.writeFileSync(process.argv[2], reply);
    process.exit(0);
  });
