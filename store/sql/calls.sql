-- One row for each real model call, from all the spans and log records that describe it.

-- Any span with tokens may be a call: that of a remote agent has no model span below it.
CREATE VIEW internal.described AS
FROM internal.spans
WHERE is_model_call OR input_tokens IS NOT NULL OR output_tokens IS NOT NULL;

CREATE MACRO internal.knowledge(input_tokens, output_tokens, model, cached, written) AS CASE
    WHEN input_tokens IS NULL AND output_tokens IS NULL THEN 0
    WHEN model IS NULL THEN 1
    WHEN cached > 0 OR written > 0 THEN 3
    ELSE 2
END;

-- Two instrumentors that do not see each other's spans record one call side by side.
CREATE MACRO internal.is_lesser_twin(call, other) AS
call.scope <> other.scope AND call.step = other.step
AND (call.knowledge, call.scope) < (other.knowledge, other.scope)
AND call.start_time < other.end_time AND other.start_time < call.end_time
AND CASE
    WHEN call.response_id <> other.response_id THEN false
    WHEN call.knowledge > 0 THEN call.tokens = other.tokens
    ELSE call.failed = other.failed
        AND (starts_with(call.model, other.model) OR starts_with(other.model, call.model))
END;

-- Spans whose call another span of their trace describes better. nesting.py explains the outline.
-- This is no recursive query, because DuckDB cannot push a filter on trace_id into one.
CREATE VIEW internal.repeats_in_trace AS
WITH suspects AS (
    -- One instrumentor's spans under one parent are all distinct calls, which clears most traces.
    SELECT trace_id, min(hash(scope_name)) <> max(hash(scope_name)) AS is_mixed
    FROM internal.described
    GROUP BY trace_id
    HAVING min(hash(parent_span_id, scope_name)) <> max(hash(parent_span_id, scope_name))
), members AS (
    SELECT
        *,
        internal.knowledge(
            input_tokens, output_tokens, model, cached_input_tokens, cache_write_tokens
        ) AS knowledge
    FROM internal.spans JOIN suspects USING (trace_id)
), trees AS (
    SELECT
        trace_id,
        list({
            'id': span_id,
            'parent': parent_span_id,
            'role': CASE
                WHEN is_model_call THEN if(status = 'error', upper(step[1]), step[1])
                WHEN step IN ('tool', 'retrieve') THEN 't'
                ELSE '.'
            END || knowledge
        }) AS nodes,
        list({
            'id': span_id, 'scope': coalesce(scope_name, ''), 'step': step, 'model': model,
            'knowledge': knowledge, 'tokens': [input_tokens, coalesce(output_tokens, 0)],
            'response_id': response_id, 'failed': status = 'error',
            'start_time': start_time, 'end_time': end_time
        }) FILTER (is_mixed AND is_model_call) AS models
    FROM members
    GROUP BY trace_id
), judged AS (
    SELECT
        trace_id,
        [node.id FOR node IN nodes] AS ids,
        tracegrade_repeats(array_to_string(
            [coalesce(list_position(ids, node.parent), 0) || node.role FOR node IN nodes], ' '
        )) AS verdicts,
        models
    FROM trees
), nested AS (
    SELECT
        trace_id,
        list_filter(ids, lambda id, i: verdicts[i] = 'r') AS repeats,
        [call FOR call IN models IF NOT list_contains(repeats, call.id)] AS calls
    FROM judged
)
SELECT
    trace_id,
    unnest(list_concat(repeats, [
        call.id FOR call IN calls
        IF list_bool_or([internal.is_lesser_twin(call, other) FOR other IN calls])
    ])) AS span_id
FROM nested;

-- With no span of the app around them, the inner twin even starts a trace of its own.
CREATE VIEW internal.repeats_across_traces AS
SELECT lone.trace_id, lone.span_id
FROM internal.described AS around
JOIN (FROM internal.described WHERE parent_span_id IS NULL AND is_model_call) AS lone
    ON around.input_tokens = lone.input_tokens
    AND epoch_us(around.end_time) // 60_000_000 = epoch_us(lone.end_time) // 60_000_000
WHERE around.output_tokens IS NOT DISTINCT FROM lone.output_tokens
    AND around.service IS NOT DISTINCT FROM lone.service
    AND around.step = lone.step AND around.scope_name <> lone.scope_name
    AND around.trace_id <> lone.trace_id
    AND around.start_time < lone.start_time AND lone.end_time <= around.end_time;

CREATE VIEW internal.repeats AS
FROM internal.repeats_in_trace UNION ALL FROM internal.repeats_across_traces;

CREATE VIEW internal.calls AS
FROM internal.described ANTI JOIN internal.repeats USING (trace_id, span_id);

-- Prices.cost in Python is the same sum.
CREATE MACRO internal.cost(rate, input_tokens, output_tokens, cached, written) AS
(
    greatest(input_tokens - cached - written, 0) * rate.input
    + cached * rate.cached_input + written * rate.cache_write + output_tokens * rate.output
) / 1e6 + rate.request;

CREATE MACRO internal.applies(rate, input_tokens, moment) AS
input_tokens >= rate.min_input_tokens AND moment >= rate.since
AND fmod(moment - rate.daily_start, 86400) < rate.daily_seconds;
