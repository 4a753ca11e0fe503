// Requests to Roost, on kept-alive connections. Each is sent once.
// They carry no Idempotency-Key, because with one Go's HTTP client would resend a POST by itself.

import http from 'k6/http';
import { Counter } from 'k6/metrics';
import { fault } from './faults.js';
import { ROOST_API_KEY, ROOST_URL } from './settings.js';

const requests = new Counter('roost_requests');

// The response, or null if it was not a whole 200.
export function request(method, session, query, body) {
  const headers = { 'Content-Type': 'application/json' };
  if (ROOST_API_KEY) headers.Authorization = `Bearer ${ROOST_API_KEY}`;
  const options = { headers, timeout: '90s', tags: { name: `${method} messages` } };
  const url = `${ROOST_URL}/v1/sessions/${session}/messages${query}`;
  const response = http.request(method, url, body && JSON.stringify(body), options);
  requests.add(1);
  if (response.status === 200 && !response.error) return response;
  fault('failed_requests', `${method} ${session}: ${response.status} ${response.error || response.body}`);
  return null;
}

export function transcript(session) {
  const messages = [];
  for (let page = { next: 0, more: true }; page.more; ) {
    const response = request('GET', session, `?after=${page.next}`, null);
    if (!response) return null;
    page = response.json();
    messages.push(...page.messages);
  }
  return messages;
}
