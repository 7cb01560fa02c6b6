// `performance`.

const host = require("./internal/host");

const performance = { now: host.elapsed, timeOrigin: Date.now() - host.elapsed() };
require("./internal/errors").markMissing(performance, "performance", "mark measure getEntries getEntriesByName");

module.exports = { performance };
