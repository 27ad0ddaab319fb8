/** Work that fetches and reads a URL `count` times, with so many requests under way at once. */
export function batch(get, url, atOnce, count = 200) {
  const worker = async () => {
    for (let done = 0; done < count / atOnce; done++) await (await get(url)).text();
  };
  return () => Promise.all(Array.from({ length: atOnce }, worker));
}
