// One session: its turns, and then the audit of its transcript and of the ledger.

import { sleep } from 'k6';
import http from 'k6/http';
import { Counter, Trend } from 'k6/metrics';
import { request, transcript } from './api.js';
import { fault } from './faults.js';
import { OUTSIDE_URL, THINK_SECONDS } from './settings.js';
import { readStream } from './sse.js';

const turnDuration = new Trend('turn_duration', true);
const cacheMisses = new Counter('cache_misses');
const repeatedModelCalls = new Counter('repeated_model_calls');
const payments = new Counter('payments');

export class Conversation {
  constructor() {
    this.session = `load-${crypto.randomUUID()}`;
    this.turns = 0;
    this.said = [];
    this.paid = [];
    // After a failed turn nobody knows whether its message is in the session, so the conversation ends.
    this.failed = false;
  }

  // Every other turn makes a payment. Returns the edition of the instructions that answered, or null.
  turn({ stream, slowSeconds }) {
    sleep(2 * THINK_SECONDS * Math.random());
    const number = ++this.turns;
    const pays = number % 2 === 0;
    const content = `${pays ? 'Pay' : 'Note'} ${number}.${slowSeconds ? ` Take ${slowSeconds} s.` : ''}`;
    const run = this.send(content, stream);
    if (!run) {
      this.failed = true;
      return null;
    }
    this.said.push(`user: ${content}`, `assistant: ${run.output}`);
    if (pays) this.paid.push(String(number));
    repeatedModelCalls.add(run.usage.steps - (pays ? 2 : 1));
    const [, edition, rest] = /^Edition (\S+)\. (.*)$/.exec(run.output) || [];
    if (rest !== `Message ${number} was: ${content}`) fault('wrong_answers', `${this.session}: ${run.output}`);
    return edition;
  }

  send(content, stream) {
    const response = request('POST', this.session, '', { agent: 'loadtest', content, stream });
    if (!response) return null;
    turnDuration.add(response.timings.duration);
    // No worker can have a new session in its cache.
    if (this.turns > 1) cacheMisses.add(response.headers['Roost-Cache'] === 'miss' ? 1 : 0);
    const run = stream ? readStream(this.session, response.body) : response.json();
    if (!run || run.status === 'completed') return run;
    fault('failed_requests', `${this.session}: the run is ${run.status}: ${JSON.stringify(run.reason)}`);
    return null;
  }

  audit() {
    if (this.said.length) this.auditTranscript();
    this.auditLedger();
  }

  auditTranscript() {
    const messages = transcript(this.session);
    if (!messages) return;
    const stored = messages.map(({ role, content }) => `${role}: ${content}`);
    for (const line of this.said) {
      if (!stored.includes(line)) fault('lost_messages', `${this.session}: ${line}`);
    }
    stored.forEach((line, place) => {
      const extra = stored.indexOf(line) < place || !(this.failed || this.said.includes(line));
      if (extra) fault('doubled_messages', `${this.session}: ${line}`);
    });
    const places = this.said.map((line) => stored.indexOf(line)).filter((place) => place >= 0);
    if (places.some((place, index) => place < places[index - 1])) fault('reordered_messages', this.session);
  }

  auditLedger() {
    const entries = http.get(`${OUTSIDE_URL}/ledger/${this.session}`, { tags: { name: 'ledger' } }).json();
    for (const reference of this.paid) {
      if (!entries[reference]) fault('lost_effects', `${this.session}: payment ${reference}`);
    }
    for (const [reference, count] of Object.entries(entries)) {
      payments.add(count);
      if (count > 1) fault('repeated_effects', `${this.session}: payment ${reference}, ${count} times`);
    }
  }
}
