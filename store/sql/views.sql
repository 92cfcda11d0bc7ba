-- The public views of traces. DuckDB drops one LEFT JOIN of a view when no column of it is asked
-- for, so each view gets all that it needs of a span's trace from its last join.

-- A time that is 0, garbage or out of order gives NULL, where it could overflow and fail a whole query.
CREATE MACRO internal.milliseconds(from_ns, to_ns) AS
CASE WHEN from_ns > 0 AND to_ns >= from_ns THEN (to_ns - from_ns) / 1e6 END;

-- `depth` orders a trace's spans from the outside in: roots, then the earliest, then the longest.
CREATE VIEW internal.ranked_spans AS
SELECT
    *,
    (epoch_us(start_time) + if(parent_span_id IS NULL, 0, 1::BIGINT << 60))::HUGEINT
        * (1::BIGINT << 60) - coalesce(epoch_us(end_time), 1::BIGINT << 59) AS depth
FROM internal.spans_to_group;

CREATE MACRO internal.flow_name(flow, step_name, name, is_chain, depth) AS coalesce(
    arg_min(flow, depth), arg_min(step_name, depth) FILTER (is_chain), arg_min(name, depth)
);

CREATE MACRO internal.flows(flow, depth, start_time, end_time) AS
list({'depth': depth, 'name': flow, 'start': start_time, 'end': end_time})
FILTER (flow IS NOT NULL);

-- One request may run several flows. A span belongs to the outermost that was running at its start.
CREATE MACRO internal.flow_at(moment, flows, first_flow) AS coalesce(
    (CASE WHEN len(flows) > 1 THEN
        list_min([f FOR f IN flows IF moment = f.start OR (moment > f.start AND moment < f.end)])
    END).name,
    first_flow
);

CREATE VIEW spans AS
SELECT
    s.trace_id, s.span_id, s.parent_span_id, s.name, s.service, s.step,
    coalesce(s.label, t.label, s.resource_label) AS label,
    coalesce(s.session_id, t.session_id, s.resource_session_id) AS session_id,
    s.model, s.provider,
    -- Each call's tokens stand on one span, so that a sum over any spans is true.
    if(list_contains(repeats, s.span_id), NULL, s.input_tokens) AS input_tokens,
    if(list_contains(repeats, s.span_id), NULL, s.output_tokens) AS output_tokens,
    if(list_contains(repeats, s.span_id), NULL, s.cached_input_tokens) AS cached_input_tokens,
    s.start_time, s.end_time, s.received_at,
    internal.milliseconds(s.start_time_ns, s.end_time_ns) AS duration_ms,
    s.status, s.status_message, s.step_name,
    internal.flow_at(s.start_time, t.flows, t.flow) AS flow,
    t.origin, s.dialect, s.kind, s.scope_name,
    s.dropped_attributes, s.attributes, s.resource, s.events, s.links
FROM internal.spans AS s
LEFT JOIN (
    SELECT
        trace_id,
        arg_min(label, depth) AS label,
        arg_min(session_id, depth) AS session_id,
        internal.flow_name(flow, step_name, name, is_chain, depth) AS flow,
        internal.flows(flow, depth, start_time, end_time) AS flows,
        max(origin) AS origin,
        any_value(repeats) AS repeats
    FROM (FROM internal.ranked_spans UNION ALL BY NAME FROM internal.corrections)
    GROUP BY trace_id
) AS t USING (trace_id);

CREATE VIEW internal.trace_facts AS
SELECT
    trace_id,
    arg_min(name, depth) AS name,
    internal.flow_name(flow, step_name, name, is_chain, depth) AS flow,
    internal.flows(flow, depth, start_time, end_time) AS flows,
    arg_min(service, depth) AS service,
    arg_min(label, depth) AS label,
    arg_min(resource_label, depth) AS resource_label,
    arg_min(session_id, depth) AS session_id,
    arg_min(resource_session_id, depth) AS resource_session_id,
    min(start_time) AS start_time,
    max(end_time) AS end_time,
    internal.milliseconds(min(nullif(start_time_ns, 0)), max(end_time_ns)) AS duration_ms,
    max(received_at) AS received_at,
    -- An error that the app recovered from is no failure.
    CASE
        WHEN arg_min(status, depth) = 'error' THEN 'error'
        WHEN count(flow) > 0 THEN arg_min(status, depth) FILTER (flow IS NOT NULL)
        WHEN bool_or(is_chain) THEN arg_min(status, depth) FILTER (is_chain)
        WHEN arg_max(status, start_time) FILTER (step = 'generate') = 'error' THEN 'error'
        ELSE arg_min(status, depth)
    END AS status,
    count(*) AS span_count,
    count(*) FILTER (status = 'error') AS error_count,
    -- 'evaluator' sorts after 'eval_flow'.
    max(origin) AS origin
FROM internal.ranked_spans
GROUP BY trace_id;

CREATE VIEW model_calls AS
SELECT
    c.trace_id, c.span_id, c.service, internal.flow_at(c.start_time, t.flows, t.flow) AS flow,
    coalesce(c.label, t.label, c.resource_label) AS label,
    coalesce(c.session_id, t.session_id, c.resource_session_id) AS session_id,
    c.model, c.provider, c.step, c.input_tokens, c.output_tokens, c.cached_input_tokens,
    c.cache_write_tokens, c.cost_usd,
    internal.milliseconds(c.start_time_ns, c.end_time_ns) AS duration_ms,
    c.start_time, c.status, c.tokens_partial, c.cost_partial, t.origin
FROM (FROM internal.priced_calls WHERE is_evaluator IS NOT TRUE) AS c
LEFT JOIN internal.trace_facts AS t USING (trace_id);

CREATE VIEW all_traces AS
SELECT
    trace_id, name, flow, service,
    coalesce(label, resource_label) AS label,
    coalesce(session_id, resource_session_id) AS session_id,
    start_time, end_time, duration_ms, status, span_count, error_count,
    coalesce(call_count, 0) AS call_count, input_tokens, output_tokens, cost_usd,
    coalesce(tokens_partial, false) AS tokens_partial,
    coalesce(cost_partial, false) AS cost_partial,
    received_at, origin
FROM internal.trace_facts
LEFT JOIN (
    SELECT
        trace_id,
        count(*) AS call_count,
        TRY_CAST(sum(input_tokens) AS BIGINT) AS input_tokens,
        TRY_CAST(sum(output_tokens) AS BIGINT) AS output_tokens,
        sum(cost_usd) AS cost_usd,
        bool_or(tokens_partial) AS tokens_partial,
        bool_or(cost_partial) AS cost_partial
    FROM internal.priced_calls
    GROUP BY trace_id
) USING (trace_id);

CREATE VIEW traces AS FROM all_traces WHERE origin IS DISTINCT FROM 'evaluator';

CREATE VIEW logs AS
SELECT
    r.trace_id, r.span_id, r.time, r.event_name, r.body, r.attributes, r.service,
    coalesce(t.label, r.resource['tracegrade.label']) AS label,
    coalesce(t.session_id, r.resource['session.id']) AS session_id,
    r.severity_text, r.resource, r.scope_name, r.position, r.received_at
FROM internal.logs AS r LEFT JOIN internal.trace_facts AS t USING (trace_id);
