// `worker_threads`, as the only thread sees it.

module.exports = { isMainThread: true, threadId: 0, parentPort: null, workerData: null, markAsUncloneable() {} };
require("./internal/errors").markMissing(
  module.exports,
  "worker_threads",
  "Worker MessageChannel MessagePort BroadcastChannel",
);
