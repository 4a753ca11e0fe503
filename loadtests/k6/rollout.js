// Conversations, half of their turns streamed, while someone replaces the routers and the workers.
// That someone names the steps in LOADTEST_STEPS and sets the phase: "rest", one of those steps, or "done".

import exec from 'k6/execution';
import http from 'k6/http';
import { Conversation } from './conversation.js';
import { fault, finish, setup as begin, thresholds } from './faults.js';
import { OUTSIDE_URL, STEPS, TURNS, USERS } from './settings.js';
import { COLUMNS, summary } from './summary.js';

const PHASES = ['rest', ...STEPS];

export const options = {
  scenarios: { rollout: { executor: 'per-vu-iterations', vus: USERS, iterations: 1, maxDuration: '2h' } },
  summaryTrendStats: ['p(95)'],
  thresholds: Object.assign(thresholds(USERS), ...PHASES.map(thresholdsOf)),
};

function thresholdsOf(phase) {
  return {
    // k6 keeps figures by tag only for what `thresholds` names.
    ...Object.fromEntries(COLUMNS.map((metric) => [`${metric}{phase:${phase}}`, []])),
    [`roost_requests{phase:${phase}}`]: ['count>0'],
    // A drain lets model calls finish. A kill that cuts none has not hit a busy worker.
    [`repeated_model_calls{phase:${phase}}`]: [phase === 'kill' ? 'count>0' : 'count==0'],
  };
}

function readPhase(query = '') {
  return http.get(`${OUTSIDE_URL}/phase${query}`, { tags: { name: 'phase' } }).json();
}

export const setup = begin;

export default function () {
  const user = exec.vu.idInTest;
  let conversation = new Conversation();
  for (let phase; (phase = readPhase(`?user=${user}`)).name !== 'done'; ) {
    exec.vu.metrics.tags.phase = phase.name;
    const stream = (conversation.turns + user) % 4 < 2;
    const edition = conversation.turn({ stream, slowSeconds: phase.slow_seconds });
    if (edition && phase.edition && edition !== phase.edition && readPhase().number === phase.number) {
      fault('wrong_answers', `${conversation.session}: edition ${edition} answered, not ${phase.edition}`);
    }
    if (conversation.failed || conversation.turns >= TURNS) {
      conversation.audit();
      conversation = new Conversation();
    }
  }
  conversation.audit();
  finish();
}

export function handleSummary({ metrics }) {
  return { stdout: summary(metrics, PHASES) };
}
