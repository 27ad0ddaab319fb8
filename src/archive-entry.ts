import type { Archive } from './archive/types.js';
import type { AuditOptions } from './tools/audit/audit.js';
import type { AuditReport } from './tools/audit/findings.js';

// `gated-fetch/archive`. It stands above the archive's folder, because an audit may need a gate.

export * from './archive/index.js';
export type { AuditReport, ExemptRequest, Finding, FindingKind } from './tools/audit/findings.js';
export type { AuditOptions };

/**
 * Judges every logged request again, from the kept robots.txt and the run's identity. It writes nothing,
 * and uses no network unless `today` is set.
 *
 * @example
 * const { ok, findings } = await auditArchive(await openArchive('evidence', { create: false }));
 */
export async function auditArchive(archive: Archive, options: AuditOptions = {}): Promise<AuditReport> {
  const { runAudit } = await import('./tools/audit/audit.js');
  return (await runAudit(archive, options)).report;
}
