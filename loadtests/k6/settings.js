// What every scenario takes from the environment.

function number(name, otherwise) {
  const value = __ENV[name] ? Number(__ENV[name]) : otherwise;
  if (!(value >= 0)) throw new Error(`${name} must be a number, 0 or more, not ${__ENV[name]}.`);
  return value;
}

export const ROOST_URL = __ENV.ROOST_URL || 'http://127.0.0.1:8000';
export const ROOST_API_KEY = __ENV.ROOST_API_KEY;
export const OUTSIDE_URL = __ENV.LOADTEST_OUTSIDE_URL || 'http://127.0.0.1:8080';
export const USERS = number('LOADTEST_USERS', 8);
export const TURNS = number('LOADTEST_TURNS', 20);
export const THINK_SECONDS = number('LOADTEST_THINK_SECONDS', 0.5);
export const STEPS = (__ENV.LOADTEST_STEPS || '').split(',').filter(Boolean);
