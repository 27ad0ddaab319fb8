import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import type { Gatekeeper } from '../gate/gatekeeper.js';
import { type Authority, createAuthority } from './certificates.js';
import { writeClientSettings } from './client-settings.js';
import { ProxyServer, type ServerOptions } from './server.js';

// Puts a proxy together: its CA, its server, its port, and the folder of files that its clients need.

export interface ProxyOptions {
  /** The port on 127.0.0.1. By default, any that is free. */
  port?: number | undefined;
}

export interface GateProxy {
  /** Such as `http://127.0.0.1:41234`. */
  url: string;
  /** The certificate of the proxy's CA, in PEM, for a client to trust. It is removed at `close`. */
  caFile: string;
  /**
   * The variables that send a child process's requests through the proxy.
   * @example spawn('curl', [url], { env: { ...process.env, ...proxy.env } })
   */
  env: Record<string, string>;
  /** The flags that make Chromium use the proxy and trust it. */
  chromiumArgs: string[];
  /** Stops listening and ends every connection. The gate stays open. */
  close(): Promise<void>;
}

interface OpenProxyOptions extends ProxyOptions, ServerOptions {
  /** `port` is one inside a sandbox, which hands its connections to the server. None is opened on the machine. */
  isolated?: boolean | undefined;
}

export interface OpenProxy extends GateProxy {
  authority: Authority;
  server: ProxyServer;
  folder: string;
}

function chromiumArgsFor(url: string, { hostKeyHash }: Authority): string[] {
  return [
    `--proxy-server=${url}`,
    // Chromium would otherwise reach loopback directly.
    '--proxy-bypass-list=<-loopback>',
    `--ignore-certificate-errors-spki-list=${hostKeyHash}`,
    // WebRTC's UDP would go round the proxy. The second flag is the headless shell's.
    '--webrtc-ip-handling-policy=disable_non_proxied_udp',
    '--force-webrtc-ip-handling-policy=disable_non_proxied_udp',
  ];
}

export async function openProxy(keeper: Gatekeeper, options: OpenProxyOptions): Promise<OpenProxy> {
  const authority = createAuthority();
  const server = new ProxyServer(keeper, authority, options);
  const listener = createServer((socket) => server.accept(socket));
  const folder = resolve(mkdtempSync(join(tmpdir(), 'gated-fetch-proxy-')));
  const removeFolder = (): void => {
    process.off('exit', removeFolder);
    rmSync(folder, { recursive: true, force: true });
  };
  process.on('exit', removeFolder);
  const close = (): Promise<void> => {
    listener.close();
    return server.close().finally(removeFolder);
  };

  try {
    let { port = 0 } = options;
    if (!options.isolated) {
      await once(listener.listen(port, '127.0.0.1'), 'listening');
      ({ port } = listener.address() as AddressInfo);
    }
    const { certificate } = authority;
    const [url, caFile] = [`http://127.0.0.1:${port}`, join(folder, 'ca.pem')];
    writeFileSync(caFile, certificate);
    const env = writeClientSettings({ url, port, folder, certificate, direct: options.direct ?? [] }, process.env);
    return { url, caFile, env, chromiumArgs: chromiumArgsFor(url, authority), close, authority, server, folder };
  } catch (error) {
    await close();
    throw error;
  }
}
