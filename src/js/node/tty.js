// A worker has no terminal.

module.exports = { isatty: () => false };
