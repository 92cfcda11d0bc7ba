-- The public views of traces.

-- A time that is 0 or garbage gives NULL, where it could overflow and fail a whole query.
CREATE MACRO internal.milliseconds(from_ns, to_ns) AS
CASE WHEN from_ns > 0 AND to_ns > 0 THEN (to_ns - from_ns) / 1e6 END;

-- Orders the spans of a trace from the outside in: roots, then the earliest, then the longest.
CREATE MACRO internal.depth(parent_span_id, start_time, end_time) AS
(epoch_us(start_time) + if(parent_span_id IS NULL, 0, 1::BIGINT << 60))::HUGEINT * (1::BIGINT << 60)
- coalesce(epoch_us(end_time), 1::BIGINT << 59);

CREATE VIEW internal.trace_facts AS
SELECT
    trace_id,
    arg_min(name, depth) AS name,
    coalesce(
        arg_min(flow, depth), arg_min(step_name, depth) FILTER (is_chain), arg_min(name, depth)
    ) AS flow,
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
FROM (SELECT *, internal.depth(parent_span_id, start_time, end_time) AS depth FROM internal.spans)
GROUP BY trace_id;

CREATE VIEW spans AS
SELECT
    s.trace_id, s.span_id, s.parent_span_id, s.name, s.service, s.step,
    coalesce(s.label, t.label, s.resource_label) AS label,
    coalesce(s.session_id, t.session_id, s.resource_session_id) AS session_id,
    s.model, s.provider, s.input_tokens, s.output_tokens, s.cached_input_tokens,
    s.start_time, s.end_time, s.received_at,
    internal.milliseconds(s.start_time_ns, s.end_time_ns) AS duration_ms,
    s.status, s.status_message, t.flow, t.origin, s.dialect, s.kind, s.scope_name,
    s.dropped_attributes, s.attributes, s.resource, s.events, s.links
FROM internal.spans AS s LEFT JOIN internal.trace_facts AS t USING (trace_id);

CREATE VIEW internal.priced_calls AS
SELECT
    c.*,
    internal.cost(
        list_filter(rates, lambda rate: internal.applies(rate, input_tokens, epoch(start_time)))[-1],
        input_tokens, if(step = 'embed', 0, output_tokens),
        coalesce(cached_input_tokens, 0), coalesce(cache_write_tokens, 0)
    ) AS cost_usd
FROM internal.calls AS c
LEFT JOIN (
    SELECT model, provider, tracegrade_rates(model, provider) AS rates
    FROM (SELECT model, coalesce(provider, '') AS provider FROM internal.spans GROUP BY ALL)
) AS p ON c.model = p.model AND coalesce(c.provider, '') = p.provider;

CREATE VIEW model_calls AS
SELECT
    c.trace_id, c.span_id, c.service, t.flow,
    coalesce(c.label, t.label, c.resource_label) AS label,
    coalesce(c.session_id, t.session_id, c.resource_session_id) AS session_id,
    c.model, c.provider, c.step, c.input_tokens, c.output_tokens, c.cached_input_tokens,
    c.cache_write_tokens, c.cost_usd,
    internal.milliseconds(c.start_time_ns, c.end_time_ns) AS duration_ms,
    c.start_time, c.status
FROM (
    FROM internal.priced_calls
    ANTI JOIN (FROM internal.spans WHERE origin = 'evaluator') USING (trace_id)
) AS c
LEFT JOIN internal.trace_facts AS t USING (trace_id);

CREATE VIEW all_traces AS
SELECT
    trace_id, name, flow, service,
    coalesce(label, resource_label) AS label,
    coalesce(session_id, resource_session_id) AS session_id,
    start_time, end_time, duration_ms, status, span_count, error_count,
    coalesce(call_count, 0) AS call_count, input_tokens, output_tokens, cost_usd,
    received_at, origin
FROM internal.trace_facts
LEFT JOIN (
    SELECT
        trace_id,
        count(*) AS call_count,
        sum(input_tokens)::BIGINT AS input_tokens,
        sum(output_tokens)::BIGINT AS output_tokens,
        sum(cost_usd) AS cost_usd
    FROM internal.priced_calls
    GROUP BY trace_id
) USING (trace_id);

CREATE VIEW traces AS FROM all_traces WHERE origin IS DISTINCT FROM 'evaluator';

CREATE VIEW logs AS
SELECT
    trace_id, span_id, time, event_name, body, attributes, resource, severity_text, scope_name,
    position, received_at
FROM internal.logs;
