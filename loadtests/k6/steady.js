// Load with nothing changing under it: each user holds one conversation.

import { Conversation } from './conversation.js';
import { finish, thresholds } from './faults.js';
import { TURNS, USERS } from './settings.js';

export const options = {
  scenarios: { steady: { executor: 'per-vu-iterations', vus: USERS, iterations: 1, maxDuration: '1h' } },
  thresholds: thresholds(USERS),
};

export function converse(stream) {
  const conversation = new Conversation();
  do conversation.turn({ stream });
  while (conversation.turns < TURNS && !conversation.failed);
  conversation.audit();
  finish();
}
