// What must never happen. Each is a counter whose threshold fails the run.

import { Counter } from 'k6/metrics';

const NAMES = [
  'failed_requests',
  'wrong_answers',
  'broken_streams',
  'lost_messages',
  'doubled_messages',
  'reordered_messages',
  'lost_effects',
  'repeated_effects',
];
const counters = Object.fromEntries(NAMES.map((name) => [name, new Counter(name)]));
const finished = new Counter('finished_users');

export function fault(name, detail) {
  counters[name].add(1);
  console.error(`${name}: ${detail}`);
}

// k6 passes a run whose script threw or ran out of time, so each user must say that it got to the end.
export function finish() {
  finished.add(1);
}

export function thresholds(users) {
  return {
    ...Object.fromEntries(NAMES.map((name) => [name, ['count==0']])),
    finished_users: [`count==${users}`, 'count>0'],
  };
}

export function setup() {
  finished.add(0); // A threshold on a counter with no sample is not judged.
}
