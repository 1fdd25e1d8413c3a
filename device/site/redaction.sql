-- An addition to format 1. The next join creates it in a site that lacks it.

-- Replaces erased people's names as actors and token holders, in the caller's own events.
CREATE FUNCTION lensfr.redact_actors(names text[]) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = lensfr, pg_temp AS $$
    UPDATE events SET "by" = 'an erased person' WHERE "by" = ANY (names) AND door = caller();
    UPDATE events
    SET reason = regexp_replace(reason, '^(given to|withdrawn from) .*', '\1 an erased person')
    WHERE event = 'token_changed' AND door = caller()
        AND substring(reason FROM '^(?:given to|withdrawn from) (.*)') = ANY (names);
$$;
