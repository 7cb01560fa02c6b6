// Reading a stream line by line. There is no terminal to prompt on.

const { markMissing } = require("./internal/errors");
const EventEmitter = require("./events");
const { StringDecoder } = require("./string_decoder");

class Interface extends EventEmitter {
  closed = false;

  /** @param {any} input */
  constructor(input) {
    super();
    this.input = input;
    const decoder = new StringDecoder("utf8");
    let unfinished = "";
    let afterReturn = false;
    input.on("data", (/** @type {unknown} */ chunk) => {
      const text = decoder.write(chunk);
      const fresh = afterReturn && text.startsWith("\n") ? text.slice(1) : text;
      afterReturn = text.endsWith("\r");
      const lines = (unfinished + fresh.replaceAll("\r\n", "\n").replaceAll("\r", "\n")).split("\n");
      unfinished = lines.pop() ?? "";
      for (const line of lines) if (!this.closed) this.emit("line", line);
    });
    input.on("end", () => {
      if (unfinished && !this.closed) this.emit("line", unfinished);
      this.close();
    });
    input.on("error", (/** @type {unknown} */ error) => this.emit("error", error));
  }

  pause() {
    this.input.pause();
    return this;
  }

  resume() {
    this.input.resume();
    return this;
  }

  close() {
    if (this.closed) return;
    this.closed = true;
    this.pause().emit("close");
  }

  async *[Symbol.asyncIterator]() {
    if (this.closed) return;
    try {
      for await (const [line] of EventEmitter.on(this, "line", { close: ["close"] })) yield line;
    } finally {
      this.close();
    }
  }
}
markMissing(Interface.prototype, "readline.Interface", "question prompt");

module.exports = {
  Interface,
  createInterface: (/** @type {any} */ options) => new Interface(options.input ?? options),
};
