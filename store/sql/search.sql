-- Text search. search.py makes the patterns.

-- The first two tests only spare most values the third, which is several times slower.
CREATE MACRO mentions(value, text) AS CASE
    WHEN NOT regexp_matches(value, tracegrade_plain_part(text)) THEN false
    WHEN strlen(text) > length(text) AND strlen(value) = length(value)
        AND NOT contains(value, '\u') THEN false
    ELSE regexp_matches(value, tracegrade_pattern(text))
END;

CREATE MACRO internal.first_mention(entries, text) AS
list_filter(entries, lambda entry: mentions(entry.value, text))[1];

-- One row for each span or log record with the text in an attribute, an event, a status or a body.
CREATE MACRO search(text) AS TABLE
SELECT
    trace_id, span_id, name, start_time, found.key,
    tracegrade_excerpt(found.value, regexp_extract(found.value, tracegrade_pattern(text)))
        AS excerpt
FROM (
    SELECT
        trace_id, span_id, name, start_time,
        unnest([coalesce(
            internal.first_mention(map_entries(attributes), text),
            internal.first_mention(flatten([map_entries(e.attributes) FOR e IN events]), text),
            CASE WHEN mentions(status_message, text)
                THEN {'key': 'status_message', 'value': status_message} END
        )]) AS found
    FROM internal.spans
    UNION ALL
    SELECT
        trace_id, span_id, event_name, time,
        unnest([coalesce(
            CASE WHEN mentions(body, text) THEN {'key': 'body', 'value': body} END,
            internal.first_mention(map_entries(attributes), text)
        )])
    FROM internal.logs
)
WHERE found IS NOT NULL;
