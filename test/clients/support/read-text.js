/** A body's text, to its end or until `bytes` have come. */
export async function readText(body, bytes = Infinity) {
  const chunks = [];
  let size = 0;
  for await (const chunk of body ?? []) {
    chunks.push(chunk);
    size += chunk.length;
    if (size >= bytes) break;
  }
  return Buffer.concat(chunks).toString();
}
