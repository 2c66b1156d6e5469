-- The `classic` rule as one stored function. Row locks, taken learner first, give each owner its turn.

CREATE TABLE learners (id text COLLATE "C" PRIMARY KEY, rating float8 NOT NULL, attempts bigint NOT NULL)
WITH (fillfactor = 50);
CREATE TABLE items (id text COLLATE "C" PRIMARY KEY, difficulty float8 NOT NULL, attempts bigint NOT NULL)
WITH (fillfactor = 50);

CREATE TABLE attempts (
    attempt_id text COLLATE "C", learner_id text COLLATE "C", item_id text, skill_ids text[], "timestamp" timestamptz,
    response_time_ms float8, time_limit_ms float8, correct boolean, raw_score float8,
    learner_rating_before float8, learner_rating_after float8,
    item_difficulty_before float8, item_difficulty_after float8, k_factor_used float8,
    input_method text, hint_used boolean, sequence_index_in_session bigint,
    PRIMARY KEY (attempt_id, learner_id)  -- In this order, ascending ids keep to the index's last pages.
);

CREATE FUNCTION k_factor(earlier bigint) RETURNS float8 IMMUTABLE LANGUAGE sql
RETURN least(greatest(11.25::float8 / greatest(earlier, 1), 0.075), 0.75) * (400 / ln(10::float8));

CREATE FUNCTION answer(
    attempt text, learner text, item text, skills text[], answered_at timestamptz, time_ms float8, limit_ms float8,
    is_correct boolean, method text, hinted boolean, sequence_index bigint
) RETURNS attempts LANGUAGE plpgsql AS $$
DECLARE
    l learners; i items; result attempts; left_ms float8; surprise float8;
BEGIN
    SELECT * INTO l FROM learners WHERE id = learner FOR NO KEY UPDATE;
    SELECT * INTO result FROM attempts WHERE attempt_id = attempt AND learner_id = learner;
    IF FOUND THEN
        RETURN result;
    END IF;
    SELECT * INTO i FROM items WHERE id = item FOR NO KEY UPDATE;
    left_ms := greatest(limit_ms - time_ms, 0) * CASE WHEN is_correct THEN 1 ELSE -1 END;
    surprise := (left_ms / limit_ms + 1) / 2 - 1 / (1 + power(10::float8, (i.difficulty - l.rating) / 400));
    result := ROW(
        attempt, learner, item, skills, answered_at, time_ms, limit_ms, is_correct, left_ms / 1000,
        l.rating, l.rating + k_factor(l.attempts) * surprise,
        i.difficulty, i.difficulty - k_factor(i.attempts) * surprise, k_factor(l.attempts),
        method, hinted, sequence_index
    );
    UPDATE learners SET rating = result.learner_rating_after, attempts = l.attempts + 1 WHERE id = learner;
    UPDATE items SET difficulty = result.item_difficulty_after, attempts = i.attempts + 1 WHERE id = item;
    INSERT INTO attempts VALUES (result.*);
    RETURN result;
END $$;

INSERT INTO learners SELECT 'learner-' || n, 1500, 0 FROM generate_series(1, :learners) AS n;
INSERT INTO items SELECT 'item-' || n, 1500, 0 FROM generate_series(1, :items) AS n;
VACUUM ANALYZE learners, items;
