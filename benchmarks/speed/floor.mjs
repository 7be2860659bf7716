// The Node agent in a bare loop: `node floor.mjs TASKS CONCURRENCY`, in its folder. It fails unless every task passes.
import { pathToFileURL } from "node:url";

const { answer } = await import(pathToFileURL("agent.mjs"));
const [tasks, concurrency] = process.argv.slice(2).map(Number);
let next = 0;

async function work() {
  while (next < tasks) {
    const message = `question ${next++}.`;
    if (!(await answer({ message })).includes(message)) process.exitCode = 1;
  }
}

await Promise.all(Array.from({ length: concurrency }, work));
