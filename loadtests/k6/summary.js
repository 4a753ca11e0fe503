// The rollout's figures: a row for each phase, the totals, and the thresholds that were crossed.

export const COLUMNS = ['roost_requests', 'failed_requests', 'cache_misses', 'repeated_model_calls', 'turn_duration'];
const HEADINGS = ['phase', 'requests', 'failed', 'cache misses', 'model calls repeated', 'p95 ms', 'p95 / at rest'];

export function summary(metrics, phases) {
  const value = (name, figure) => metrics[name]?.values[figure] ?? 0;
  const p95 = (phase) => value(`turn_duration{phase:${phase}}`, 'p(95)');
  const rows = phases.map((phase) => [
    phase,
    ...COLUMNS.slice(0, -1).map((metric) => value(`${metric}{phase:${phase}}`, 'count')),
    p95(phase).toFixed(0),
    (p95(phase) / p95('rest')).toFixed(2),
  ]);
  const table = [HEADINGS, ...rows].map(([phase, ...cells]) =>
    [phase.padEnd(8), ...cells.map((cell, index) => String(cell).padStart(HEADINGS[index + 1].length))].join('  '),
  );
  const totals = Object.keys(metrics)
    .filter((name) => !name.includes('{') && (metrics[name].thresholds || ['roost_requests', 'payments'].includes(name)))
    .sort()
    .map((name) => `${name.padEnd(20)}${value(name, 'count')}`);
  const crossed = Object.entries(metrics).flatMap(([name, metric]) =>
    Object.entries(metric.thresholds || {})
      .filter(([, { ok }]) => !ok)
      .map(([rule]) => `FAILED: ${name} is ${value(name, 'count')}, and must have ${rule}`),
  );
  return ['', ...table, '', ...totals, '', ...(crossed.length ? crossed.sort() : ['Every threshold held.']), ''].join('\n');
}
