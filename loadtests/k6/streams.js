// Conversations of many turns, each answered as a stream.

import { converse } from './steady.js';

export { setup } from './faults.js';
export { options } from './steady.js';

export default function () {
  converse(true);
}
