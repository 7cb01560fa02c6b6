// Runs the named checks, one after another. `run` starts it, once their programs are installed.

import { Scene } from "./scene.mjs";

const CHECKS = [
  "signatures",
  "alertmanager",
  "github",
  "mcp",
  "models",
  "openclaw",
  "hooks",
  "packages",
  "lobster",
  "claude-code",
];
const names = process.argv.slice(2);
const unknown = names.find((name) => !CHECKS.includes(name));
if (unknown) {
  console.error(`there is no check \`${unknown}\`; there are ${CHECKS.join(", ")}`);
  process.exit(2);
}

let failed = 0;
for (const name of names) {
  console.log(name);
  const scene = new Scene(name);
  try {
    await (await import(`./${name}.mjs`)).default(scene);
    await scene.close({ keepFiles: false });
  } catch (error) {
    failed += 1;
    console.log(`  FAILED  ${error.stack}\n  its files and logs are in ${scene.folder}`);
    await scene.close({ keepFiles: true });
  }
}
console.log(`${names.length - failed} passed, ${failed} failed`);
process.exit(failed ? 1 : 0);
