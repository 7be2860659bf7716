// Runs one JavaScript scorer. Its inputs come as JSON on stdin, and the result goes to the file that argv names.
const fs = require("fs");

const { code, output, context } = JSON.parse(fs.readFileSync(0, "utf8"));
const AsyncFunction = (async () => {}).constructor;

function compile() {
  try {
    return new AsyncFunction("output", "context", `return (\n${code.trim().replace(/;+$/, "")}\n)`);
  } catch {
    return new AsyncFunction("output", "context", code);
  }
}

// JSON would make null of NaN, and that reads as no score at all.
const keepNaN = (key, value) => (typeof value === "number" && !Number.isFinite(value) ? String(value) : value);

async function score() {
  try {
    return JSON.stringify({ result: (await compile()(output, context)) ?? null }, keepNaN);
  } catch (error) {
    const failed = error?.name === "AssertionError";
    return JSON.stringify(failed ? { result: { pass: false, reason: error.message } } : { threw: String(error) });
  }
}

score().then((reply) => {
  fs.writeFileSync(process.argv[2], reply);
  process.exit(0); // whatever timers it left
});
