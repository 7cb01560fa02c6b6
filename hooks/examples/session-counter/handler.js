const fs = require("fs");
const path = require("path");

module.exports = function countSession(event) {
  const file = path.join(event.context.workspaceDir, "session-count.json");
  const day = event.timestamp.toDateString();
  const saved = fs.existsSync(file) ? JSON.parse(fs.readFileSync(file, "utf8")) : {};
  const count = saved.day === day ? saved.count + 1 : 1;

  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(file, JSON.stringify({ day, count }));
  event.messages.push(`This is session ${count} of the day.`);
};
