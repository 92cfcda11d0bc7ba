-- One row for each real model call, from all the spans and log records that describe it.

-- Any span with tokens may be a call: that of a remote agent has no model span below it.
CREATE MACRO internal.describes_call(is_model_call, input_tokens, output_tokens) AS
is_model_call OR input_tokens IS NOT NULL OR output_tokens IS NOT NULL;

CREATE MACRO internal.knowledge(input_tokens, output_tokens, model, cached, written) AS CASE
    WHEN input_tokens IS NULL AND output_tokens IS NULL THEN 0
    WHEN model IS NULL THEN 1
    WHEN cached > 0 OR written > 0 THEN 3
    ELSE 2
END;

-- Instrumentors that do not see each other's spans record one call side by side. The one that
-- knows more counts, and else the one whose spans start later, since it is nearer to the wire.
CREATE MACRO internal.is_lesser_twin(call, other) AS
call.scope <> other.scope AND call.step = other.step
AND call.start_time < other.end_time AND other.start_time < call.end_time
AND (call.knowledge, call.scope_start, call.scope)
    < (other.knowledge, other.scope_start, other.scope)
AND coalesce(
    call.response_id = other.response_id,
    CASE
        WHEN call.knowledge > 0 THEN call.tokens = other.tokens
        ELSE call.failed = other.failed
            AND (starts_with(call.model, other.model) OR starts_with(other.model, call.model))
    END
);

-- Spans whose call another span of their trace describes better. nesting.py explains the outline.
-- This is no recursive query, because DuckDB cannot push a filter on trace_id into one.
CREATE VIEW internal.repeats_in_trace AS
WITH suspects AS (
    -- One instrumentor's spans under one parent are all distinct calls, which clears most traces.
    SELECT trace_id, min(hash(scope_name)) <> max(hash(scope_name)) AS is_mixed
    FROM internal.spans_to_group
    WHERE internal.describes_call(is_model_call, input_tokens, output_tokens)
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
            'start_time': start_time, 'end_time': end_time,
            'id': span_id, 'scope': coalesce(scope_name, ''), 'step': step, 'model': model,
            'knowledge': knowledge, 'tokens': [input_tokens, coalesce(output_tokens, 0)],
            'response_id': response_id, 'failed': status = 'error'
        }) FILTER (is_mixed AND is_model_call) AS models
    FROM members
    GROUP BY trace_id
), judged AS (
    SELECT
        trace_id, ids, models,
        tracegrade_repeats(array_to_string(
            [coalesce(list_position(ids, node.parent), 0) || node.role FOR node IN nodes], ' '
        )) AS verdicts,
        [
            {'name': scope, 'start': list_min([m.start_time FOR m IN models IF m.scope = scope])}
            FOR scope IN list_distinct([m.scope FOR m IN models])
        ] AS scopes
    FROM (SELECT *, [node.id FOR node IN nodes] AS ids FROM trees)
), nested AS (
    SELECT
        trace_id, repeats,
        list_sort([
            struct_insert(call, scope_start := [s.start FOR s IN scopes IF s.name = call.scope][1])
            FOR call IN models IF NOT list_contains(repeats, call.id)
        ]) AS calls
    FROM (SELECT *, list_filter(ids, lambda id, i: verdicts[i] = 'r') AS repeats FROM judged)
), in_time AS (
    -- A batch job may be one trace of thousands of calls. Each is compared with those near it.
    SELECT
        *,
        [
            {'start': near[1].start_time, 'end': list_max([c.end_time FOR c IN near]), 'calls': near}
            FOR near IN [calls[first:first + 31] FOR first IN range(1, len(calls) + 1, 32)]
        ] AS periods
    FROM nested
)
SELECT
    trace_id,
    list_concat(repeats, [
        call.id FOR call IN calls
        IF list_bool_or([
            list_bool_or([internal.is_lesser_twin(call, other) FOR other IN period.calls])
            FOR period IN periods IF period.start < call.end_time AND call.start_time < period.end
        ])
    ]) AS repeats
FROM in_time;

-- With no span of the app around them, the inner twin even starts a trace of its own.
CREATE VIEW internal.repeats_across_traces AS
SELECT lone.trace_id, [lone.span_id] AS repeats
FROM internal.spans AS around
JOIN (
    -- The minute keeps the join small; the outer span may end just into the next one.
    SELECT *, epoch_us(end_time) // 60_000_000 + unnest([0, 1]) AS minute
    FROM internal.spans
    WHERE is_model_call AND parent_span_id IS NULL
) AS lone
    ON around.input_tokens = lone.input_tokens AND epoch_us(around.end_time) // 60_000_000 = minute
WHERE around.output_tokens IS NOT DISTINCT FROM lone.output_tokens
    AND around.service IS NOT DISTINCT FROM lone.service
    AND around.step = lone.step AND around.scope_name <> lone.scope_name
    AND around.trace_id <> lone.trace_id
    AND around.start_time < lone.start_time AND lone.end_time <= around.end_time;

-- What the other spans of a trace say about its calls. Views reach it by one LEFT JOIN, the
-- kind that DuckDB pushes filters through, and drops when no column of it is asked for.
CREATE VIEW internal.corrections AS
SELECT
    trace_id,
    flatten(list(repeats)) AS repeats,
    list(ran_tool) AS ran_tools,
    bool_or(is_evaluator) AS is_evaluator
FROM (
    FROM internal.repeats_in_trace
    UNION ALL BY NAME FROM internal.repeats_across_traces
    UNION ALL BY NAME
    SELECT trace_id, true AS is_evaluator FROM internal.spans_to_group WHERE origin = 'evaluator'
    UNION ALL BY NAME
    SELECT trace_id, parent_span_id AS ran_tool FROM internal.spans_to_group WHERE step = 'tool'
)
GROUP BY trace_id;

CREATE VIEW internal.logged_usage AS
FROM internal.logs WHERE input_tokens IS NOT NULL OR output_tokens IS NOT NULL;

CREATE VIEW internal.calls AS
SELECT
    s.trace_id, s.span_id, s.service, s.step, s.status, s.start_time, s.start_time_ns,
    s.end_time_ns, s.label, s.resource_label, s.session_id, s.resource_session_id,
    coalesce(s.model, logged.model) AS model,
    coalesce(s.provider, logged.provider) AS provider,
    coalesce(s.input_tokens, logged.input_tokens) AS input_tokens,
    coalesce(s.output_tokens, logged.output_tokens) AS output_tokens,
    coalesce(s.cached_input_tokens, logged.cached_input_tokens) AS cached_input_tokens,
    coalesce(s.cache_write_tokens, logged.cache_write_tokens) AS cache_write_tokens,
    -- A model span with tools below it made several requests, and has the tokens of the last.
    s.partial_usage OR (s.is_model_call AND list_contains(ran_tools, s.span_id)) AS partial_usage,
    is_evaluator
FROM (FROM internal.spans WHERE internal.describes_call(is_model_call, input_tokens, output_tokens)) AS s
LEFT JOIN internal.corrections USING (trace_id)
LEFT JOIN (
    SELECT trace_id, span_id, max(COLUMNS('^(model|provider|.*_tokens)$'))
    FROM internal.logged_usage
    GROUP BY trace_id, span_id
) AS logged USING (trace_id, span_id)
WHERE list_contains(repeats, s.span_id) IS NOT TRUE
UNION ALL BY NAME
-- Some libraries emit a log record for each call, and no span.
SELECT
    trace_id, span_id, service, 'generate' AS step, 'unset' AS status, time AS start_time,
    resource['tracegrade.label'] AS resource_label,
    model, provider, input_tokens, output_tokens, cached_input_tokens, cache_write_tokens,
    is_evaluator
FROM internal.logged_usage
LEFT JOIN (
    SELECT
        trace_id,
        bool_or(internal.describes_call(is_model_call, input_tokens, output_tokens)) AS has_calls,
        bool_or(origin = 'evaluator') AS is_evaluator
    FROM internal.spans
    GROUP BY trace_id
) USING (trace_id)
WHERE has_calls IS NOT TRUE;

-- NaN stands for unknown on the way to Python and back, where a NULL would cost a copy.
CREATE VIEW internal.priced_calls AS
SELECT
    *,
    nullif(tracegrade_cost(
        concat_ws(chr(31), model, coalesce(provider, '')), epoch(start_time),
        coalesce(input_tokens::DOUBLE, 'nan'),
        coalesce(output_tokens::DOUBLE, if(step = 'embed', 0, 'nan'::DOUBLE)),
        coalesce(cached_input_tokens, 0), coalesce(cache_write_tokens, 0), txid_current()
    ), 'nan') AS cost_usd,
    -- A failed call that reports no tokens has used none.
    coalesce(partial_usage, false) OR (
        status <> 'error' AND (input_tokens IS NULL OR (output_tokens IS NULL AND step <> 'embed'))
    ) AS tokens_partial,
    tokens_partial OR (cost_usd IS NULL AND input_tokens IS NOT NULL) AS cost_partial
FROM internal.calls;
