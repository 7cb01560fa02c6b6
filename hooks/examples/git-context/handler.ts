import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import type { HookHandler } from "../../openclaw";

const run = promisify(execFile);

const handler: HookHandler<"agent:bootstrap"> = async ({ context }) => {
  const cwd = context.workspaceDir;
  if (!existsSync(join(cwd, ".git"))) return;

  const lines = Number(context.cfg.hooks?.internal?.entries?.["git-context"]?.lines ?? 30);
  const { stdout } = await run("git", ["status", "--short", "--branch"], { cwd, timeout: 5000 });
  const content = stdout.split("\n").slice(0, lines).join("\n");
  context.bootstrapFiles.push({ name: "GIT_STATUS.md", path: join(cwd, "GIT_STATUS.md"), content });
};

export default handler;
