// Loaded into every Node process below a worker. It tells isolation.py which files the process imports or reads.
"use strict";
const fs = require("fs");
const modules = require("module");
const { fileURLToPath } = require("url");

const log = process.env.AGENTEVAL_FILE_LOG;
const told = new Set();
const CODE = /\.([cm]?[jt]s|[jt]sx)$/;

function note(file) {
  if (!(typeof file === "string" || file instanceof URL) || told.has(String(file))) return;
  told.add(String(file));
  try {
    const real = fs.realpathSync.native(String(file).startsWith("file:") ? fileURLToPath(file) : file);
    // Package managers look at every package.json above them, and the working tree may be above.
    if (real.includes("/node_modules/") || real.endsWith("/package.json")) return;
    fs.appendFileSync(log, JSON.stringify([real, CODE.test(real) ? "" : null]) + "\n");
  } catch {
    // No such file, which the caller is about to hear.
  }
}

if (log) {
  for (const [owner, name] of [[fs, "readFileSync"], [fs, "readFile"], [fs.promises, "readFile"]]) {
    owner[name] = new Proxy(owner[name], {
      apply(read, self, args) {
        note(args[0]);
        return Reflect.apply(read, self, args);
      },
    });
  }
  modules.syncBuiltinESMExports();
  // Versions without this hook load modules through the functions above.
  modules.registerHooks?.({
    resolve(specifier, context, next) {
      const found = next(specifier, context);
      if (found.url.startsWith("file:")) note(found.url);
      return found;
    },
  });
}
