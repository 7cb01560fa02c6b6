module.exports = require("./internal/http-client").createModule("https");
