import { expect, test } from 'vitest';
import { BucketMap, Route } from '../../../src/pacing/buckets.js';

const routeOf = (path: string) => new Route('GET', new URL(path, 'https://api.example.org'));

test('a long crawl does not fill the map, which still knows its old paths and learns an exception', () => {
  const map = new BucketMap();
  map.learn(routeOf('/search/code'), ['search']);
  for (let page = 0; page < 5000; page++) map.learn(routeOf(`/repos/${page}`), ['core']);
  expect(map.latest(Infinity).length).toBeLessThan(200);

  const bucketsOf = (path: string) => map.bucketsOf(routeOf(path));
  expect([bucketsOf('/search/code'), bucketsOf('/repos/4999')]).toEqual([['search'], ['core']]);
  map.learn(routeOf('/repos/1/report'), ['reports']);
  expect(bucketsOf('/repos/1/report')).toEqual(['reports']);
});
