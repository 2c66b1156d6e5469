// The design on Durable Objects: an object for each learner, which calls one of 16 objects that hold the items.
// A reply leaves an object only when its writes are synced, which the output gate sees to.

import { DurableObject } from "cloudflare:workers";
import { POINTS_PER_LOGIT, START, kFactor } from "classic.js";

const ITEM_OBJECTS = 16;

// The design's seventeen, then what an audit needs to put each learner's and item's rows in order.
const COLUMNS = `attempt_id learner_id item_id skill_ids timestamp response_time_ms time_limit_ms correct raw_score
  learner_rating_before learner_rating_after item_difficulty_before item_difficulty_after k_factor_used input_method
  hint_used sequence_index_in_session k_factor_item learner_attempts_before item_attempts_before`.split(/\s+/);
const INSERT = `INSERT INTO attempts VALUES (${COLUMNS.map(() => "?")})`;

// The `classic` rule's outcome from 0 to 1, and its raw score in seconds.
function score({ correct, response_time_ms, time_limit_ms }) {
  if (response_time_ms == null || time_limit_ms == null) return { actual: correct ? 1 : 0, raw: null };
  const leftMs = Math.max(time_limit_ms - response_time_ms, 0) * (correct ? 1 : -1);
  return { actual: (leftMs / time_limit_ms + 1) / 2, raw: leftMs / 1000 };
}

function itemObjectNumber(itemId) {
  let hash = 0;
  for (const character of itemId) hash = (Math.imul(hash, 31) + character.codePointAt(0)) >>> 0;
  return hash % ITEM_OBJECTS;
}

function fromStorage(row) {
  const hint_used = row.hint_used === null ? null : Boolean(row.hint_used);
  return { ...row, skill_ids: JSON.parse(row.skill_ids), correct: Boolean(row.correct), hint_used };
}

export class Items extends DurableObject {
  constructor(context, env) {
    super(context, env);
    this.sql = context.storage.sql;
    this.sql.exec("CREATE TABLE IF NOT EXISTS items (id TEXT PRIMARY KEY, difficulty, attempts) WITHOUT ROWID");
    this.items = new Map([...this.sql.exec("SELECT * FROM items")].map((item) => [item.id, item]));
  }

  rate(id, rating, actual) {
    const { difficulty: before, attempts } = this.items.get(id) ?? { difficulty: START, attempts: 0 };
    const surprise = actual - 1 / (1 + Math.exp((before - rating) / POINTS_PER_LOGIT));
    const k = kFactor(attempts);
    const after = before - k * surprise;
    this.items.set(id, { difficulty: after, attempts: attempts + 1 });
    this.sql.exec("INSERT OR REPLACE INTO items VALUES (?, ?, ?)", id, after, attempts + 1);
    return { before, after, k, attempts, surprise };
  }
}

export class Learner extends DurableObject {
  constructor(context, env) {
    super(context, env);
    this.sql = context.storage.sql;
    this.sql.exec(`CREATE TABLE IF NOT EXISTS attempts (${COLUMNS}, PRIMARY KEY (attempt_id)) WITHOUT ROWID`);
    // The newest row holds the rating, which spares each attempt a second write.
    const [last] = this.sql.exec("SELECT * FROM attempts ORDER BY learner_attempts_before DESC LIMIT 1");
    this.rating = last?.learner_rating_after ?? START;
    this.attempts = last ? last.learner_attempts_before + 1 : 0;
    this.turn = Promise.resolve();
    this.itemObjects = [];
  }

  // The input gate is open while an object awaits another. Without a turn of its own, a learner loses updates.
  answer(attempt) {
    if (!this.env.HOLD_TURN) return this.#rate(attempt);
    const result = this.turn.then(() => this.#rate(attempt));
    this.turn = result.catch(() => {});
    return result;
  }

  rows() {
    const rows = this.sql.exec("SELECT * FROM attempts ORDER BY learner_attempts_before");
    return [...rows].map((row) => JSON.stringify(fromStorage(row)) + "\n").join("");
  }

  async #rate(attempt) {
    const [first] = this.sql.exec("SELECT * FROM attempts WHERE attempt_id = ?", attempt.attempt_id);
    if (first) return JSON.stringify({ ...fromStorage(first), status: "duplicate" });
    const { rating, attempts } = this;
    const { actual, raw } = score(attempt);
    const number = itemObjectNumber(attempt.item_id);
    this.itemObjects[number] ??= this.env.ITEMS.getByName(String(number));
    const item = await this.itemObjects[number].rate(attempt.item_id, rating, actual);
    const k = kFactor(attempts);
    this.rating = rating + k * item.surprise;
    this.attempts = attempts + 1;
    const row = {
      ...attempt,
      raw_score: raw,
      learner_rating_before: rating,
      learner_rating_after: this.rating,
      item_difficulty_before: item.before,
      item_difficulty_after: item.after,
      k_factor_used: k,
      k_factor_item: item.k,
      learner_attempts_before: attempts,
      item_attempts_before: item.attempts,
    };
    const stored = { ...row, skill_ids: JSON.stringify(row.skill_ids ?? null) };
    const values = COLUMNS.map((name) => (typeof stored[name] === "boolean" ? +stored[name] : (stored[name] ?? null)));
    this.sql.exec(INSERT, ...values);
    return JSON.stringify({ ...row, status: "applied" });
  }
}

export default {
  // POST /v1/attempts takes one attempt. POST /rows takes a list of learners' ids, and gives their rows as JSON Lines.
  async fetch(request, env) {
    const given = await request.json();
    if (request.url.endsWith("/rows")) {
      return new Response((await Promise.all(given.map((id) => env.LEARNERS.getByName(id).rows()))).join(""));
    }
    const result = await env.LEARNERS.getByName(given.learner_id).answer(given);
    return new Response(result, { headers: { "content-type": "application/json" } });
  },
};
