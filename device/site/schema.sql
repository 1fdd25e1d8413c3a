-- A site's tables, in format 1. Doors may read them, and write only through the functions.

CREATE SCHEMA lensfr;
SET LOCAL search_path = lensfr;

-- Every change locks this table's one row until it commits, so positions are in commit order.
CREATE TABLE site (
    format integer NOT NULL,
    id text NOT NULL,
    position bigint NOT NULL
);
INSERT INTO site VALUES (1, gen_random_uuid(), 0);

-- `position` is a sequence number and `token` its history id. A replica whose pair is absent has
-- changes that the server has lost.
CREATE TABLE history (
    position bigint PRIMARY KEY,
    token text NOT NULL DEFAULT gen_random_uuid()
);
INSERT INTO history VALUES (0, '');

CREATE TABLE records (
    kind text CHECK (kind IN ('person', 'erasure', 'group', 'holiday', 'door')),
    key text,
    position bigint NOT NULL, -- of its last change
    data jsonb, -- NULL for a group or holiday that was removed
    -- These mirror the gallery's constraints. A record that broke one would stop all replication.
    name_key text GENERATED ALWAYS AS (data ->> 'key') STORED UNIQUE INITIALLY DEFERRED,
    card text GENERATED ALWAYS AS (data ->> 'card') STORED UNIQUE INITIALLY DEFERRED,
    staff_key text GENERATED ALWAYS AS (data ->> 'staff_key') STORED UNIQUE INITIALLY DEFERRED,
    CHECK (CASE kind
        WHEN 'person' THEN jsonb_typeof(data -> 'faces') IS NOT DISTINCT FROM 'array'
            AND data ?& '{staff_number, staff_key, starts, expires, hours, card, groups, doors}'
            AND jsonb_strip_nulls(data) ?& '{name, key, search, marks, enrolled, enabled}'
        WHEN 'erasure' THEN jsonb_strip_nulls(data) ?& '{time, marks}'
        WHEN 'group' THEN data ?& '{hours, doors}'
        WHEN 'holiday' THEN key ~ '^\d{4}-\d\d-\d\d$' AND jsonb_strip_nulls(data) ? 'name'
    END),
    PRIMARY KEY (kind, key)
);
CREATE INDEX ON records (position);

CREATE TABLE faces (
    uid text PRIMARY KEY,
    person text NOT NULL,
    kind text NOT NULL CHECK (kind IN ('photo', 'lensless')),
    png bytea NOT NULL CHECK (length(png) < 100000)
);
ALTER TABLE faces ALTER png SET STORAGE EXTERNAL; -- it is compressed already
CREATE INDEX ON faces (person);

CREATE TABLE members (
    name text PRIMARY KEY,
    role name NOT NULL UNIQUE,
    is_door boolean NOT NULL,
    heard timestamptz NOT NULL DEFAULT now(),
    confirmed bigint NOT NULL DEFAULT 0, -- the position up to which changes are stored and erased
    awaited integer NOT NULL DEFAULT 0 -- samples that the member has not downloaded
);

-- The ids of the requests that `revoke_access` has applied.
CREATE TABLE revocations (id text PRIMARY KEY);

-- Names are not stored here. `person` is the key of a record, until that person is erased.
CREATE TABLE events (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    uid text NOT NULL UNIQUE,
    door text NOT NULL,
    time timestamptz NOT NULL,
    event text NOT NULL,
    person text,
    reason text,
    personal_reason text, -- is shown in place of the reason, until the person is erased
    score double precision,
    "by" text
);
CREATE INDEX ON events (time, id);
CREATE INDEX ON events (person);


CREATE FUNCTION caller() RETURNS text LANGUAGE plpgsql SET search_path = lensfr, pg_temp AS $$
DECLARE
    door text := (SELECT name FROM members WHERE role = session_user);
BEGIN
    IF door IS NULL THEN
        RAISE insufficient_privilege;
    END IF;
    RETURN door;
END $$;

CREATE FUNCTION advance() RETURNS bigint LANGUAGE sql SET search_path = lensfr, pg_temp AS $$
    NOTIFY lensfr;
    WITH next AS (UPDATE site SET position = position + 1 RETURNING position)
    INSERT INTO history SELECT position FROM next RETURNING position;
$$;

CREATE FUNCTION erase(who text, erasure jsonb, at bigint) RETURNS void
LANGUAGE sql SET search_path = lensfr, pg_temp AS $$
    INSERT INTO records (kind, key, position, data)
    SELECT 'erasure', who, at, erasure || jsonb_build_object('marks', concat_ws(' ',
        erasure ->> 'marks',
        (SELECT data ->> 'marks' FROM records WHERE kind = 'person' AND key = who)
    ))
    ON CONFLICT (kind, key) DO NOTHING;
    DELETE FROM records WHERE kind = 'person' AND key = who;
    DELETE FROM faces WHERE person = who;
    UPDATE events SET person = NULL, personal_reason = NULL WHERE person = who;
$$;


-- A member's role may call only the functions below.

-- Acquires the site's write lock.
CREATE FUNCTION take_turn() RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = lensfr, pg_temp AS $$
    SELECT FROM site FOR UPDATE;
$$;

CREATE FUNCTION add_face(text, text, text, bytea) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = lensfr, pg_temp AS $$
    INSERT INTO faces VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING;
$$;

CREATE FUNCTION put(changes jsonb) RETURNS history
LANGUAGE plpgsql SECURITY DEFINER SET search_path = lensfr, pg_temp AS $$
DECLARE
    at bigint := advance();
    one record;
BEGIN
    FOR one IN SELECT * FROM jsonb_to_recordset(changes) AS (kind text, key text, data jsonb) LOOP
        IF one.kind = 'erasure' THEN
            PERFORM erase(one.key, one.data, at);
            CONTINUE;
        ELSIF one.kind = 'person' THEN
            IF EXISTS (SELECT FROM records WHERE kind = 'erasure' AND key = one.key) THEN
                RAISE 'someone who was erased cannot be stored again';
            END IF;
            DELETE FROM faces WHERE person = one.key AND NOT one.data -> 'faces' ? uid;
        END IF;
        INSERT INTO records (kind, key, position, data) VALUES (one.kind, one.key, at, one.data)
        ON CONFLICT (kind, key) DO UPDATE SET position = at, data = one.data;
    END LOOP;
    RETURN (SELECT history FROM history WHERE position = at);
END $$;

-- Erases a person, or disables them if `erasure` is NULL. Doors of release 0.2.0 call it.
CREATE FUNCTION revoke_access(request text, who text, erasure jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = lensfr, pg_temp AS $$
DECLARE
    at bigint := advance();
BEGIN
    INSERT INTO revocations VALUES (request) ON CONFLICT DO NOTHING;
    IF erasure IS NOT NULL THEN
        PERFORM erase(who, erasure, at);
    ELSE
        -- A repeated request changes only the position, so that the door pulls the record again.
        UPDATE records
        SET position = at, data = CASE WHEN FOUND THEN data || '{"enabled": 0}' ELSE data END
        WHERE kind = 'person' AND key = who;
    END IF;
END $$;

CREATE FUNCTION add_events(entries jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = lensfr, pg_temp AS $$
DECLARE
    sender text := caller();
BEGIN
    -- Locking each person's record makes a concurrent erasure wait, and then redact these entries.
    INSERT INTO events (uid, door, time, event, person, reason, personal_reason, score, "by")
    SELECT one.uid, sender, one.time, one.event, known.key, one.reason,
        CASE WHEN known.key IS NOT NULL THEN one.personal_reason END, one.score, one."by"
    FROM jsonb_populate_recordset(NULL::events, entries) WITH ORDINALITY AS one
    LEFT JOIN LATERAL (
        SELECT key FROM records WHERE kind = 'person' AND key = one.person FOR KEY SHARE
    ) AS known ON true
    ORDER BY ordinality
    ON CONFLICT (uid) DO NOTHING;
END $$;

CREATE FUNCTION confirm(reached bigint, faces_awaited integer) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = lensfr, pg_temp AS $$
    SELECT caller();
    UPDATE members
    SET heard = now(), confirmed = coalesce(reached, confirmed), awaited = faces_awaited
    WHERE role = session_user;
$$;

CREATE FUNCTION leave() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = lensfr, pg_temp AS $$
BEGIN
    PERFORM caller();
    DELETE FROM members WHERE role = session_user;
    EXECUTE format('ALTER ROLE %I NOLOGIN', session_user);
    EXECUTE format('REVOKE ALL ON SCHEMA lensfr FROM %I', session_user);
END $$;

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA lensfr FROM PUBLIC;
