// Compiled, never run: what users write must be accepted by the types of each version.
import axios from 'axios';
import { createGate } from 'gated-fetch';
import { gateAxios } from 'gated-fetch/axios';
import { gateDispatcher, gateInterceptor } from 'gated-fetch/undici';
import * as seven from 'undici';
import * as six from 'undici6';
import * as eight from 'undici8';

const gate = createGate();
const url = 'https://example.com/';

six.setGlobalDispatcher(new six.Agent().compose(gateInterceptor(gate), six.interceptors.retry()));
seven.setGlobalDispatcher(new seven.Agent().compose([gateInterceptor(gate), seven.interceptors.retry()]));
eight.setGlobalDispatcher(new eight.Agent().compose(gateInterceptor(gate), eight.interceptors.retry()));

six.setGlobalDispatcher(gateDispatcher(gate));
seven.setGlobalDispatcher(gateDispatcher(gate));
eight.setGlobalDispatcher(gateDispatcher(gate));

await six.request(url, { dispatcher: gateDispatcher(gate, new six.Agent()) });
await eight.fetch(url, { dispatcher: gateDispatcher(gate, new eight.ProxyAgent(url)) });
await fetch(url, { dispatcher: gateDispatcher(gate) });
await gateDispatcher(gate).close();
gateDispatcher(gate, new seven.MockAgent()).disableNetConnect();
// @ts-expect-error A dispatcher is needed.
gateDispatcher(gate, {});

gateAxios(axios, gate);
gateAxios(axios.create(), gate)();

const { statusCode } = await gateDispatcher(gate).request({ origin: url, path: '/', method: 'GET' });
// @ts-expect-error The methods keep their types.
statusCode satisfies string;
