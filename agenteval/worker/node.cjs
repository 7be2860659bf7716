// Loads a `node` agent, and answers node.py's turns. Both send lines of JSON on a socket, so the agent may print.
"use strict";
const http = require("http");
const { createRequire } = require("module");
const net = require("net");
const path = require("path");
const readline = require("readline");
const { pathToFileURL } = require("url");

const [descriptor, file, name] = process.argv.splice(2);
const channel = new net.Socket({ fd: Number(descriptor) });
const FIELDS = ["output", "trajectory", "retrieved", "state", "success", "error", "status"];
const MAX_ANSWER_LENGTH = 10_000_000;

// `fetch` parses HTTP in WebAssembly. Before Node 22, V8 starts to optimize that after one reply, which costs more CPU
// time than a trial could gain. With this budget, it still optimizes code that runs for long.
if (parseInt(process.versions.node) < 22) require("v8").setFlagsFromString("--wasm-tiering-budget=100000000");

class WrongEntry extends Error {}

function send(reply) {
  channel.write(JSON.stringify(reply, (_, value) => (typeof value === "bigint" ? Number(value) : value)) + "\n");
}

async function enableTypeScript() {
  let tsx;
  try {
    tsx = createRequire(path.resolve(file)).resolve("tsx");
  } catch {
    if (process.features.typescript) return;
    throw new WrongEntry(
      `${file} is TypeScript, which Node ${process.versions.node} cannot run alone. ` +
        "Run `npm install --save-dev tsx`, or use Node 22.18 or later.",
    );
  }
  await import(pathToFileURL(tsx));
}

// Returns the agent's function or, if it is missing, the names of the functions that the file exports.
async function load() {
  if (/\.([cm]?ts|[jt]sx)$/.test(file)) await enableTypeScript();
  const loaded = await import(pathToFileURL(path.resolve(file)));
  const owners = [loaded, loaded.default]; // the second is a CommonJS module's `exports`
  const steps = name.split(".");
  for (const root of owners) {
    const owner = steps.slice(0, -1).reduce((found, step) => found?.[step], root);
    if (typeof owner?.[steps.at(-1)] === "function") return { answer: (inputs) => owner[steps.at(-1)](inputs) };
  }
  const functions = owners.flatMap((root) => Object.keys(root ?? {}).filter((key) => typeof root[key] === "function"));
  return { exports: [...new Set(functions)] };
}

function toolbox(url, schemas) {
  const call = (tool, args = {}) =>
    new Promise((resolve, reject) => {
      const request = http.request(`${url}/${encodeURIComponent(tool)}`, { method: "POST" }, async (response) => {
        const text = await require("stream/consumers").text(response);
        const result = JSON.parse(text);
        resolve(typeof result === "string" ? result : text);
      });
      request.on("error", reject).end(typeof args === "string" ? args : JSON.stringify(args));
    });
  return { schemas, call };
}

function inputsOf({ message, files, history, context, trial_id, tools, tools_url, workspace }) {
  const inputs = { message, files, history, context, trial_id, tools: toolbox(tools_url, tools) };
  if (workspace) inputs.workspace = process.env.AGENTEVAL_WORKSPACE = workspace;
  // A function that expects only the message would send "[object Object]" to its model, on both sides alike.
  const refuse = () => {
    throw new WrongEntry(`\`${name}\` uses its argument as text, but it gets one object. Declare it as ({ message }).`);
  };
  return Object.defineProperties(inputs, {
    [Symbol.toPrimitive]: { value: refuse },
    toJSON: { value: (key) => (["content", "text", "input", "prompt"].includes(key) ? refuse() : { ...inputs }) },
  });
}

// Reads a result field by field, since a field may be a getter or a promise.
async function fieldsOf(result) {
  if (typeof result !== "object" || result === null) return result;
  const entries = await Promise.all(FIELDS.map(async (field) => [field, await result[field]]));
  const fields = Object.fromEntries(entries.map(([name, value]) => [name, value instanceof Error ? String(value) : value]));
  if (fields.output !== undefined) return fields;
  // With no `output`, plain data is itself the answer. An instance of a class, such as a Response, is not.
  if (Array.isArray(result)) return result;
  const isPlain = [Object.prototype, null].includes(Object.getPrototypeOf(result));
  if (isPlain && !("output" in result)) return { ...result, ...fields };
  const error = fields.error ?? `the agent returned ${result.constructor?.name} with no \`output\`. Return text, or plain data.`;
  return { success: false, error };
}

async function read(result) {
  const streams = result?.[Symbol.asyncIterator] || (result?.[Symbol.iterator] && result.next);
  if (!streams) return { result: await fieldsOf(result) };
  const [pieces, decoder] = [[], new TextDecoder()];
  let length = 0;
  for await (const piece of result) {
    pieces.push(piece instanceof Uint8Array ? decoder.decode(piece, { stream: true }) : piece);
    if ((length += piece?.length ?? 0) > MAX_ANSWER_LENGTH) break;
  }
  return { pieces };
}

// As is_own_error in results.py. An error with a `cause` was thrown on purpose.
function isOwnError(error) {
  const raisedAt = /^ +at .*/m.exec(error?.stack ?? "")?.[0] ?? "";
  const isMistake = (error instanceof TypeError || error instanceof ReferenceError) && !error.cause;
  return isMistake && raisedAt.includes(__dirname + path.sep);
}

// As describe_crash in results.py.
function describe(error) {
  if (error instanceof WrongEntry) return { wrong_entry: error.message };
  if (isOwnError(error)) return { own_error: String(error) };
  const here = process.cwd() + path.sep;
  const relative = (text) => text.replaceAll(`${pathToFileURL(here)}`, "").replaceAll(here, "");
  const details = relative(String(error?.stack ?? error));
  const own = /^ +at (?:.*\(|async )?(?!node:|\.\.|.*node_modules\/)([^/\s(][^()]*?:\d+):\d+\)?$/m.exec(details);
  const exceptions = [];
  for (let link = error, depth = 0; link instanceof Object && depth < 10; link = link.cause, depth++) {
    for (let kind = link; (kind = Object.getPrototypeOf(kind)); ) exceptions.push(kind.constructor?.name);
    exceptions.push(link.name, link.code);
  }
  const said = error instanceof Error ? String(error) : require("util").inspect(error);
  return { crash: relative(said).slice(0, 2000) + (own ? ` (${own[1]})` : ""), details: details.slice(0, 8000), exceptions };
}

async function main() {
  const { answer, exports } = await load();
  send({ exports });
  for await (const line of readline.createInterface({ input: channel })) {
    send(await read(await answer(inputsOf(JSON.parse(line)))));
  }
  process.exit();
}

main().catch((error) => send(describe(error)));
