import { generateKeyPairSync } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import type { Command } from 'commander';
import { readSigningKey } from '../gate/environment.js';
import { Signer } from '../signing/signer.js';
import { fileError } from './files.js';
import type { GateFlags } from './gate-flags.js';
import { valuesOf, withGateFlags } from './gate-flags.js';
import { print, printJson, printLine, warn } from './output.js';

interface SigningKeyFlags extends GateFlags {
  json?: boolean;
}

/** False if the file is there already. A key that sites know must never be lost. */
async function createKey(path: string): Promise<boolean> {
  const { privateKey } = generateKeyPairSync('ed25519');
  const text = /\.pem$/i.test(path)
    ? privateKey.export({ format: 'pem', type: 'pkcs8' })
    : `${JSON.stringify(privateKey.export({ format: 'jwk' }))}\n`;
  try {
    await writeFile(path, text, { flag: 'wx', mode: 0o600 });
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EEXIST') return false;
    throw fileError('write', path, error);
  }
}

async function signingKey(path: string, flags: SigningKeyFlags): Promise<void> {
  const directory = valuesOf(flags).signingDirectory as string | undefined;
  if (!directory) throw new TypeError('Give --signing-directory: the https origin at which you will publish the key');
  const created = await createKey(path);
  const key = readSigningKey(path);
  const { expiresAt, ...response } = new Signer({ key, directory }).publish();
  warn(
    created ? `Wrote a new key to ${path}. Keep it secret.` : `${path} holds a key already, which is left as it is.`,
  );
  warn(
    `The signed headers expire at ${expiresAt.toISOString()}. Run this again before then, and publish the new ones.`,
  );
  if (flags.json) return printJson(response);
  const headers = Object.entries(response.headers).map(([name, value]) => `${name}: ${value}`);
  for (const line of [`Serve this at ${response.url}`, '', ...headers, '']) printLine(line);
  await print(response.body);
}

export function register(program: Command): void {
  const command = program
    .command('signing-key')
    .description('make a key for signed requests, and print the directory to publish')
    .argument('<file>', 'where the private key is kept: as PEM if the name ends in .pem, or else as a JWK')
    .option('--json', 'print { url, headers, body } as JSON');
  withGateFlags(command, ['signingDirectory', 'config']).action(signingKey);
}
