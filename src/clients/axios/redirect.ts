import axios, { type AxiosBasicCredentials, type AxiosHeaders, type AxiosResponse } from 'axios';
import type { ResponseHead } from '../../http/message.js';
import { locationOf, turnsIntoGet } from '../../http/redirects.js';
import { describeError } from '../../support/text.js';
import { isHttp, percentDecode } from '../../support/url.js';
import { addressedTo, type Config, type Hop, methodOf } from './config.js';

// The rules, messages and codes here are those of follow-redirects, which the http adapter would have used.

const DEFAULT_LIMIT = 21;
const CREDENTIALS = ['authorization', 'cookie', 'proxy-authorization'];

/** A streamed request body, as it was sent. */
export interface Upload {
  chunks: Buffer[];
  contentType: string | undefined;
}

export function redirectLimit({ maxRedirects }: Config): number {
  return maxRedirects === 0 ? 0 : maxRedirects || DEFAULT_LIMIT;
}

export function tooManyRedirects({ request }: AxiosResponse): Error {
  return new axios.AxiosError('Maximum number of redirects exceeded', 'ERR_FR_TOO_MANY_REDIRECTS', undefined, request);
}

export function credentialsOf({ url, config }: Hop): AxiosBasicCredentials | undefined {
  if (config.auth || !(url.username || url.password)) return config.auth;
  return { username: percentDecode(url.username).toString(), password: percentDecode(url.password).toString() };
}

/** The method and the body of the next hop. */
function resend(config: Config, status: number, upload: Upload | null, headers: AxiosHeaders): Partial<Config> {
  if (turnsIntoGet(methodOf(config), status)) {
    for (const name of Object.keys(headers)) if (/^content-/i.test(name)) headers.delete(name);
    return { method: 'get', data: undefined };
  }
  if (upload) {
    if (upload.contentType) headers.set('Content-Type', upload.contentType, true);
    return { data: Buffer.concat(upload.chunks) };
  }
  const { data } = config;
  if (typeof data?.pipe !== 'function' && !(data instanceof ReadableStream)) return {};
  throw new Error('the request body is a stream, which cannot be sent again');
}

/** Shows `beforeRedirect` the next hop in the form of Node's request options, and reads back what it changed. */
function consultHook(from: Hop, { url, config }: Hop, { status, headers }: ResponseHead): Hop {
  const { protocol, host, hostname, port, pathname, search, href } = url;
  const options = {
    ...{ protocol, host, hostname, port: port && Number(port), pathname, search, href, path: pathname + search },
    method: methodOf(config),
    headers: config.headers.toJSON(),
    auth: config.auth && `${config.auth.username}:${config.auth.password}`,
    agents: { http: config.httpAgent, https: config.httpsAgent },
  };
  const before = { url: from.url.href, method: methodOf(from.config), headers: from.config.headers.toJSON() };
  (config.beforeRedirect as (...details: object[]) => void)(options, { headers, statusCode: status }, before);

  const target = new URL(`${options.protocol}//${options.hostname}:${options.port ?? ''}${options.path}`);
  const [username = '', ...password] = options.auth?.split(':') ?? [];
  return addressedTo(target, {
    ...config,
    method: options.method.toLowerCase(),
    headers: new axios.AxiosHeaders(options.headers as never),
    auth: (options.auth ? { username, password: password.join(':') } : undefined) as AxiosBasicCredentials,
    httpAgent: options.agents.http,
    httpsAgent: options.agents.https,
  });
}

function redirected(from: Hop, head: ResponseHead, upload: Upload | null): Hop {
  const url = Object.assign(new URL(locationOf(head.headers) ?? '', from.url), { username: '', password: '' });
  if (!isHttp(url)) throw new Error(`Unsupported protocol ${url.protocol}`);
  if (url.search === '') url.search = '';

  const sameOrigin = url.origin === from.url.origin;
  const headers = new axios.AxiosHeaders(from.config.headers);
  const { sensitiveHeaders } = from.config as { sensitiveHeaders?: string[] };
  for (const name of sameOrigin ? ['host'] : ['host', ...CREDENTIALS, ...(sensitiveHeaders ?? [])])
    headers.delete(name);
  const auth = (sameOrigin ? credentialsOf(from) : undefined) as AxiosBasicCredentials;
  const next = addressedTo(url, {
    ...from.config,
    ...resend(from.config, head.status, upload, headers),
    headers,
    auth,
  });
  return next.config.beforeRedirect ? consultHook(from, next, head) : next;
}

/** The request that a redirect asks for. */
export function nextHop(from: Hop, head: ResponseHead, upload: Upload | null): Hop {
  try {
    return redirected(from, head, upload);
  } catch (cause) {
    const message = `Redirected request failed: ${describeError(cause)}`;
    throw Object.assign(new axios.AxiosError(message, 'ERR_FR_REDIRECTION_FAILURE'), { cause });
  }
}
