const { readFileSync } = require("node:fs");

require("node:http")
  .createServer((_, response) => response.setHeader("content-type", "text/html").end(readFileSync("index.html")))
  .listen(38471, "127.0.0.1");
