// Runs the code of one promptfoo assertion. As scorer.cjs, but what the code throws is part of the result.
const fs = require("fs");
const path = require("path");
const { pathToFileURL } = require("url");

const { code, file, name, output, context } = JSON.parse(fs.readFileSync(0, "utf8"));

async function load() {
  if (file) {
    const loaded = await import(pathToFileURL(path.resolve(file)));
    return name ? (loaded[name] ?? loaded.default[name]) : (loaded.default.default ?? loaded.default);
  }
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

load()
  .then(async (run) => JSON.stringify({ result: { value: await run(output, context) } }))
  .catch((error) => JSON.stringify({ result: { threw: String(error) } }))
  .then((reply) => {
    fs.writeFileSync(process.argv[2], reply);
    process.exit(0);
  });
