-- Format 1. Processes that start together take turns, and all but the first find it done.
DO $schema$ BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('ws_format')::bigint);
    IF EXISTS (SELECT FROM pg_tables WHERE tablename = 'ws_format' AND schemaname = ANY (current_schemas(false))) THEN
        RETURN;
    END IF;

    CREATE TABLE ws_format (version integer NOT NULL);
    INSERT INTO ws_format VALUES (1);

    CREATE TABLE ws_items (
        partition text COLLATE "C" NOT NULL,
        key text COLLATE "C" NOT NULL,
        value text NOT NULL,
        PRIMARY KEY (partition, key)
    );

    -- A whole transaction in one call, so that no lock is held while the network or the caller is slow.
    CREATE FUNCTION ws_transact(partitions text[], keys text[], news text[], are_checked boolean[], olds text[])
    RETURNS boolean LANGUAGE plpgsql AS $transact$
    DECLARE
        turn record;
    BEGIN
        -- At a stricter level, the checks below would see the rows as they were before the wait for the locks.
        IF current_setting('transaction_isolation') <> 'read committed' THEN
            RAISE 'default_transaction_isolation must be read committed';
        END IF;
        IF current_setting('synchronous_commit') = 'off' THEN
            PERFORM set_config('synchronous_commit', 'on', true);
        END IF;
        PERFORM set_config('lock_timeout', '5s', true);

        -- An absent row has no lock, so its name is locked. One order rules out deadlocks.
        -- A partition has 32 locks, so that a bulk write cannot fill the server's table of them.
        FOR turn IN
            SELECT DISTINCT hashtext(p) AS high, hashtext(k) & 31 AS low
            FROM unnest(partitions, keys) AS item (p, k) ORDER BY high, low
        LOOP
            PERFORM pg_advisory_xact_lock(turn.high, turn.low);
        END LOOP;

        FOR i IN 1 .. cardinality(keys) LOOP
            CONTINUE WHEN NOT are_checked[i];
            IF olds[i] IS DISTINCT FROM (SELECT value FROM ws_items WHERE partition = partitions[i] AND key = keys[i]) THEN
                RETURN false;
            END IF;
        END LOOP;

        FOR i IN 1 .. cardinality(keys) LOOP
            CONTINUE WHEN are_checked[i] AND olds[i] IS NOT DISTINCT FROM news[i];
            IF news[i] IS NULL THEN
                DELETE FROM ws_items WHERE partition = partitions[i] AND key = keys[i];
            ELSE
                INSERT INTO ws_items VALUES (partitions[i], keys[i], news[i])
                ON CONFLICT (partition, key) DO UPDATE SET value = excluded.value;
            END IF;
        END LOOP;
        RETURN true;
    END $transact$;
END $schema$;
