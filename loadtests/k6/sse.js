// Reads a streamed turn. k6 hands a body over only when it has ended, so this checks order and not timing.

import { fault } from './faults.js';

// The run that the stream ends with, or null.
export function readStream(session, body) {
  let [text, seq, steps, last] = ['', 0, 0, {}];
  for (const frame of body.split('\n\n')) {
    const [name, data] = [/^event: (.*)$/m.exec(frame), /^data: (.*)$/m.exec(frame)];
    if (!name || !data) continue;
    last = { name: name[1], data: JSON.parse(data[1]) };
    if (last.name === 'delta') text += last.data.text;
    if (last.name === 'reset') text = '';
    if (last.name === 'model.requested') steps += 1;
    if (last.data.seq) {
      // The session's own events are not in a run's stream, so a gap is no fault.
      if (last.data.seq <= seq) fault('broken_streams', `${session}: event ${last.data.seq} after ${seq}`);
      seq = last.data.seq;
    }
  }
  if (last.name !== 'run') {
    fault('failed_requests', `${session}: the stream ended with ${JSON.stringify(last)}`);
    return null;
  }
  if (last.data.status === 'completed' && text !== last.data.output) {
    fault('broken_streams', `${session}: the deltas add up to "${text}", not "${last.data.output}"`);
  }
  if (steps !== last.data.usage.steps) fault('broken_streams', `${session}: ${steps} of ${last.data.usage.steps} steps`);
  return last.data;
}
