import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { openArchive } from '../../src/archive/index.js';
import type { GateOptions } from '../../src/index.js';
import { recordingGate } from '../support/gate.js';
import { makeFolder } from '../support/process.js';
import { type Page, reply, startSite } from '../support/site.js';

export const TDMREP = '/.well-known/tdmrep.json';
export const CONTENT = 'the tides of March';
export const NOAI = '<meta name="robots" content="noai">';

export const html = (head = '') => `<!doctype html><html><head>${head}</head><body>${CONTENT}</body></html>`;
export const page = (headers = {}, head = '') => reply(200, html(head), { 'content-type': 'text/html', ...headers });
export const robots = (...lines: string[]) => ({ '/robots.txt': ['User-agent: *', ...lines].join('\n') });
export const tdmrep = (location = '/') => ({ [TDMREP]: JSON.stringify([{ location, 'tdm-reservation': 1 }]) });

/** A site that has `/page` and these files, and nothing else. */
export const startSignalSite = (pages: Record<string, Page> = {}) =>
  startSite({ '*': reply(404), '/page': page(), ...pages });

export async function archivingGate(options: GateOptions) {
  const dir = makeFolder();
  const archive = await openArchive(dir);
  const { gate, records } = recordingGate({ provider: 'none', ...options, archive });
  /** Whether any file of the archive, a draft included, has this text. */
  const holds = (text: string) =>
    readdirSync(dir, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .some((entry) => readFileSync(join(entry.parentPath, entry.name)).includes(text));
  return { gate, records, archive, holds };
}
