// Places a moment along a run, from 0 to 1. An hour's wait would flatten all else, so pauses are shortened.

const PAUSE_SHARE = 0.25;

export function scaleOf(run) {
  const pauses = run.pauses.map(({ start, end }) => ({ start, ms: Math.max(0, (end ?? run.last) - start) }));
  const working = pauses.reduce((ms, pause) => ms - pause.ms, run.last - run.start);
  const longest = Math.max(1, working) * PAUSE_SHARE;
  const cut = ({ start, ms }, at) => (ms > longest ? clamp(at - start, ms) * (1 - longest / ms) : 0);
  const drawn = (at) => pauses.reduce((ms, pause) => ms - cut(pause, at), at - run.start);
  const whole = drawn(run.last) || 1;
  return {
    at: (moment) => clamp(drawn(moment ?? run.last) / whole, 1),
    shortened: pauses.some(({ ms }) => ms > longest),
  };
}

function clamp(value, most) {
  return Math.min(most, Math.max(0, value));
}
