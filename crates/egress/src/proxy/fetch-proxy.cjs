// Makes `fetch` use the proxy on Node versions that ignore NODE_USE_ENV_PROXY.
// Nothing is loaded until the first call, since this runs in every Node process.
'use strict';

const DISPATCHER = Symbol.for('undici.globalDispatcher.1');
const original = globalThis.fetch;
let installed = false;

function connect({ hostname, protocol, port, servername }, done) {
  const secure = protocol === 'https:';
  const host = hostname.replace(/^\[|\]$/g, '');
  port = Number(port) || (secure ? 443 : 80);
  const open = (socket) => {
    const name = servername || (require('net').isIP(host) ? undefined : host);
    const stream = secure ? require('tls').connect({ socket, host, servername: name }) : socket;
    if (!secure && !socket.connecting) return done(null, stream);
    stream.once('error', done).once(secure ? 'secureConnect' : 'connect', () => {
      done(null, stream.off('error', done));
    });
  };
  if (!process.env.HTTPS_PROXY || (process.env.NO_PROXY || '').split(',').includes(host)) {
    return open(require('net').connect({ host, port, noDelay: true }));
  }
  const path = host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
  require('http')
    .request(process.env.HTTPS_PROXY, { method: 'CONNECT', path, agent: false })
    .once('error', done)
    .once('connect', (response, socket, body) => {
      if (response.statusCode === 200) return open(socket.setNoDelay(true));
      socket.destroy();
      done(new Error(`The proxy answered ${response.statusCode}. ${body}`));
    })
    .end();
}

function install() {
  installed = true;
  if (process.allowedNodeEnvironmentFlags.has('--use-env-proxy')) return;
  new Headers(); // Loads the client, which sets its default dispatcher.
  const Agent = globalThis[DISPATCHER].constructor;
  if (/^_?Agent$/.test(Agent.name)) globalThis[DISPATCHER] = new Agent({ connect });
}

if (original) {
  globalThis.fetch = function fetch(...args) {
    if (!installed) install();
    return original.apply(this, args);
  };
}
