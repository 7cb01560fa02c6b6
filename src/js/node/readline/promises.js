module.exports = require("../readline");
