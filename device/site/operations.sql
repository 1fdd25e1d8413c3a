-- An addition to format 1: lockdowns, door reports, and the retention of events and people.
-- The next join creates it in a site that lacks it.
-- Only members may use the schema, so PUBLIC means them.

-- An end applies to the lockdowns that exist then. So an old end never cancels a newer lockdown.
CREATE TABLE lensfr.lockdowns (
    id text PRIMARY KEY CHECK (length(id) <= 64),
    is_ended boolean NOT NULL DEFAULT false
);

CREATE TABLE lensfr.door_reports (
    door text PRIMARY KEY REFERENCES lensfr.members ON DELETE CASCADE,
    time timestamptz NOT NULL,
    lockdown_ids text[] NOT NULL, -- the site's lockdowns that are in force at the door
    health jsonb NOT NULL
);

-- It has one row. NULL is no limit. Only an administrator can change it.
CREATE TABLE lensfr.log_retention (days integer, events_per_door integer);
INSERT INTO lensfr.log_retention VALUES (NULL, NULL);

GRANT SELECT ON lensfr.lockdowns, lensfr.door_reports, lensfr.log_retention TO PUBLIC;

CREATE FUNCTION lensfr.add_lockdowns(ids text[]) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = lensfr, pg_temp AS $$
    SELECT caller();
    INSERT INTO lockdowns SELECT unnest(ids) ON CONFLICT DO NOTHING;
    NOTIFY lensfr;
$$;

CREATE FUNCTION lensfr.end_lockdowns() RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = lensfr, pg_temp AS $$
    SELECT caller();
    UPDATE lockdowns SET is_ended = true WHERE NOT is_ended;
    NOTIFY lensfr;
$$;

CREATE FUNCTION lensfr.store_door_report(text[], jsonb) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = lensfr, pg_temp AS $$
    INSERT INTO door_reports VALUES (caller(), now(), $1, $2)
    ON CONFLICT (door) DO UPDATE SET time = now(), lockdown_ids = $1, health = $2;
$$;

-- Deletes up to `batch_size` events for each limit, and returns their number.
CREATE FUNCTION lensfr.prune_events(batch_size integer) RETURNS bigint
LANGUAGE sql SECURITY DEFINER SET search_path = lensfr, pg_temp AS $$
    SELECT caller();
    WITH expired AS (
        SELECT id FROM events
        WHERE time < now() - (SELECT make_interval(days => days) FROM log_retention)
        LIMIT batch_size
    ), excess AS (
        SELECT id FROM events
        WHERE door = (SELECT caller()) AND (SELECT events_per_door FROM log_retention) IS NOT NULL
        ORDER BY time DESC, id DESC
        OFFSET (SELECT events_per_door FROM log_retention) LIMIT batch_size
    ), deleted AS (
        DELETE FROM events WHERE id IN (
            SELECT id FROM events WHERE id IN (TABLE expired UNION TABLE excess)
            FOR UPDATE SKIP LOCKED -- another door may be deleting the same ones
        ) RETURNING id
    )
    SELECT count(*) FROM deleted;
$$;

-- Since when each disabled person has been so, by the server's clock.
CREATE TABLE lensfr.disabled_people (
    person text PRIMARY KEY,
    time timestamptz NOT NULL DEFAULT now()
);
GRANT SELECT ON lensfr.disabled_people TO PUBLIC;

CREATE FUNCTION lensfr.track_disabled_people() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = lensfr, pg_temp AS $$
BEGIN
    IF NEW.kind = 'person' AND NEW.data ->> 'enabled' = '0' THEN
        INSERT INTO disabled_people VALUES (NEW.key) ON CONFLICT DO NOTHING;
    ELSIF OLD.kind = 'person' THEN
        DELETE FROM disabled_people WHERE person = OLD.key;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER track_disabled_people AFTER INSERT OR UPDATE OR DELETE ON lensfr.records
FOR EACH ROW EXECUTE FUNCTION lensfr.track_disabled_people();

INSERT INTO lensfr.disabled_people
SELECT key FROM lensfr.records WHERE kind = 'person' AND data ->> 'enabled' = '0';
