import type { HookHandler } from "./openclaw";

const handler: HookHandler<"command:new"> = async (event) => {
  console.log(`a new session for ${event.sessionKey}`);
  event.messages.push("Hello from __NAME__!");
};

export default handler;
