// The constants of the `classic` rule.

export const START = 1500;
export const POINTS_PER_LOGIT = 400 / Math.LN10;

export function kFactor(earlierAttempts) {
  const k = (11.25 * POINTS_PER_LOGIT) / Math.max(earlierAttempts, 1);
  return Math.min(Math.max(k, 0.075 * POINTS_PER_LOGIT), 0.75 * POINTS_PER_LOGIT);
}
