// The batched job on Durable Objects: everything in one object, with ratings in memory and one transaction a batch.
// The output gate holds the reply until that transaction is synced. The repeat check is just the primary key.

import { DurableObject } from "cloudflare:workers";
import { POINTS_PER_LOGIT, START, kFactor } from "classic.js";

const COLUMNS = `attempt_id learner_id item_id correct skill_ids timestamp response_time_ms time_limit_ms input_method
  hint_used sequence_index_in_session raw_score learner_rating_before learner_rating_after item_difficulty_before
  item_difficulty_after k_factor_used`.split(/\s+/);

// workerd allows a statement 100 parameters, and a call into SQLite costs more than a row does.
const ROWS_AT_ONCE = Math.floor(100 / COLUMNS.length);
const INSERTS = Array.from(
  { length: ROWS_AT_ONCE + 1 },
  (_, rows) => `INSERT INTO attempts VALUES ${Array(rows).fill(`(${COLUMNS.map(() => "?")})`)}`,
);

function stateOf(states, id) {
  let state = states.get(id);
  if (!state) states.set(id, (state = { rating: START, attempts: 0 }));
  return state;
}

export class Ledger extends DurableObject {
  constructor(context, env) {
    super(context, env);
    this.sql = context.storage.sql;
    this.sql.exec(`CREATE TABLE attempts (${COLUMNS}, PRIMARY KEY (attempt_id, learner_id)) WITHOUT ROWID`);
    this.learners = new Map();
    this.items = new Map();
  }

  // POST /batch takes a list of rows, each a list of the eleven inputs. POST /totals says what is stored.
  async fetch(request) {
    const rows = await request.json();
    if (request.url.endsWith("/totals")) {
      return Response.json([...this.sql.exec("SELECT count(*), sum(learner_rating_after) FROM attempts").raw()][0]);
    }
    for (let first = 0; first < rows.length; first += ROWS_AT_ONCE) {
      const values = [];
      const end = Math.min(first + ROWS_AT_ONCE, rows.length);
      for (let row = first; row < end; row++) this.#rate(rows[row], values);
      this.sql.exec(INSERTS[end - first], ...values);
    }
    return new Response();
  }

  #rate(row, values) {
    const [, learnerId, itemId, correct, , , timeMs, limitMs] = row;
    const learner = stateOf(this.learners, learnerId);
    const item = stateOf(this.items, itemId);
    const rating = learner.rating;
    const difficulty = item.rating;
    const leftMs = Math.max(limitMs - timeMs, 0) * (correct ? 1 : -1);
    const surprise = (leftMs / limitMs + 1) / 2 - 1 / (1 + Math.exp((difficulty - rating) / POINTS_PER_LOGIT));
    const k = kFactor(learner.attempts++);
    learner.rating += k * surprise;
    item.rating -= kFactor(item.attempts++) * surprise;
    values.push(...row, leftMs / 1000, rating, learner.rating, difficulty, item.rating, k);
  }
}

export default { fetch: (request, env) => env.LEDGER.getByName("all").fetch(request) };
