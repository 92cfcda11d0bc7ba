-- cost-by-day: Cost by model and day
SELECT start_time::DATE AS day, model, count(*) AS calls, round(sum(cost_usd), 6) AS cost_usd,
    bool_or(cost_partial) AS partial
FROM model_calls
GROUP BY ALL ORDER BY day DESC, cost_usd DESC;

-- tokens-by-model: Tokens and p95 latency by model
SELECT model, count(*) AS calls, sum(input_tokens) AS input_tokens,
    sum(output_tokens) AS output_tokens, round(quantile_cont(duration_ms, 0.95)) AS p95_ms,
    bool_or(tokens_partial) AS partial
FROM model_calls
GROUP BY ALL ORDER BY calls DESC;

-- cache-use: Share of input tokens served from the provider's cache
SELECT model, round(100 * sum(cached_input_tokens) / sum(input_tokens), 1) AS cached_percent,
    sum(input_tokens) AS input_tokens
FROM model_calls
WHERE input_tokens > 0
GROUP BY ALL ORDER BY input_tokens DESC;

-- costliest-sessions: The costliest sessions
SELECT session_id, round(sum(cost_usd), 6) AS cost_usd, count(*) AS traces,
    bool_or(cost_partial) AS partial
FROM traces
WHERE session_id IS NOT NULL
GROUP BY ALL ORDER BY cost_usd DESC LIMIT 20;

-- p95-by-step: Median and p95 latency by step
SELECT step_name, step, count(*) AS spans, round(median(duration_ms), 1) AS median_ms,
    round(quantile_cont(duration_ms, 0.95), 1) AS p95_ms
FROM spans
WHERE step <> 'other' AND origin IS DISTINCT FROM 'evaluator'
GROUP BY ALL ORDER BY p95_ms DESC;

-- slowest-traces: The slowest traces
SELECT trace_id, flow, round(duration_ms) AS duration_ms, call_count, status, start_time
FROM traces
ORDER BY duration_ms DESC LIMIT 20;

-- traffic-by-hour: Traces and failures by hour
SELECT date_trunc('hour', start_time) AS hour, count(*) AS traces,
    count(*) FILTER (status = 'error') AS failed
FROM traces
GROUP BY ALL ORDER BY hour;

-- errors-by-release: Error rate by release
SELECT service, release, count(*) AS traces,
    round(100 * avg((status = 'error')::INT), 2) AS error_percent
FROM traces
JOIN (
    SELECT trace_id, arg_min(resource['service.version'], start_time) AS release
    FROM spans GROUP BY trace_id
) USING (trace_id)
GROUP BY ALL ORDER BY service, release;

-- common-errors: The commonest errors, recovered ones included
SELECT step_name, left(status_message, 120) AS message, count(*) AS spans,
    arg_max(trace_id, start_time) AS latest_trace
FROM spans
WHERE status = 'error'
GROUP BY ALL ORDER BY spans DESC LIMIT 20;

-- labels-compared: Latency, failures and cost by label
SELECT flow, label, count(*) AS traces, round(quantile_cont(duration_ms, 0.95)) AS p95_ms,
    round(100 * avg((status = 'error')::INT), 2) AS error_percent,
    round(avg(cost_usd), 6) AS mean_cost_usd, bool_or(cost_partial) AS partial
FROM traces
GROUP BY ALL ORDER BY flow, label;

-- empty-retrievals: Retrievals that found nothing
SELECT trace_id, step_name, start_time
FROM spans
WHERE step = 'retrieve' AND status <> 'error' AND list_bool_or([
    regexp_matches(e.key, '(?i)output|documents')
        AND regexp_full_match(e.value, '(\{"\w+": ?)?\[\]\}?')
    FOR e IN map_entries(attributes)
])
ORDER BY start_time DESC LIMIT 100;

-- tool-use: Calls and failures by tool
SELECT step_name AS tool, count(*) AS calls, count(*) FILTER (status = 'error') AS failed,
    round(quantile_cont(duration_ms, 0.95), 1) AS p95_ms
FROM spans
WHERE step = 'tool'
GROUP BY ALL ORDER BY calls DESC;

-- agent-loops: Traces with the most model calls
SELECT trace_id, flow, call_count, input_tokens, cost_usd, cost_partial
FROM traces
WHERE call_count > 1
ORDER BY call_count DESC LIMIT 20;

-- find-text: Find a word in inputs and outputs
SELECT trace_id, name, key, excerpt
FROM search('winter')
LIMIT 20;

-- scores-by-run: Mean score of each run, with the rows that have none
SELECT run_id, name, metric, round(avg(score), 3) AS mean,
    count(*) FILTER (outcome = 'scored') AS scored, count(*) FILTER (outcome = 'error') AS errors,
    count(*) FILTER (outcome = 'skipped') AS skipped
FROM scores JOIN runs USING (run_id)
GROUP BY run_id, name, metric, created_at ORDER BY created_at DESC, metric;

-- scores-by-latency: Scores joined to latency, from the fastest quarter to the slowest
SELECT metric, quarter, round(max(duration_ms)) AS up_to_ms, round(avg(score), 3) AS mean,
    count(*) AS scored
FROM (
    SELECT metric, score, duration_ms,
        ntile(4) OVER (PARTITION BY metric ORDER BY duration_ms) AS quarter
    FROM scores JOIN traces USING (trace_id)
    WHERE score IS NOT NULL AND run_id = (SELECT arg_max(run_id, created_at) FROM runs)
)
GROUP BY ALL ORDER BY metric, quarter;

-- failed-rows: The failed rows of the latest run, with the reasons
SELECT metric, score, input, output, rationale, scores.trace_id
FROM scores JOIN run_rows USING (run_id, position)
WHERE status = 'FAIL' AND run_id = (SELECT arg_max(run_id, created_at) FROM runs)
ORDER BY metric, score LIMIT 50;
