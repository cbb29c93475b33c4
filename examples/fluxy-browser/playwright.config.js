// The machine's Chromium, kept to this sandbox's own server.
const args = [
  "--disable-background-networking",
  "--disable-component-update",
  "--no-proxy-server",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

module.exports = { use: { launchOptions: { executablePath: process.env.CHROMIUM, args } } };
