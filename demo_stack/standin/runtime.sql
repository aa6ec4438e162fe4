-- The stand-in's own tables, and the functions that translated statements call. Run at every start.
CREATE SCHEMA IF NOT EXISTS tsql;
SET search_path = tsql;
CREATE TABLE IF NOT EXISTS databases (id serial PRIMARY KEY, catalog text NOT NULL);
CREATE TABLE IF NOT EXISTS logins (name text PRIMARY KEY, password_digest text NOT NULL);

CREATE OR REPLACE FUNCTION fail(number int, message text) RETURNS void LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN RAISE USING ERRCODE = 'TSQL0', DETAIL = number::text, MESSAGE = message; END $$;

CREATE OR REPLACE FUNCTION in_range(n anyelement, low numeric, high numeric, error int, type_name text)
RETURNS anyelement LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    IF n NOT BETWEEN low AND high THEN
        PERFORM tsql.fail(error, 'The value is out of range for data type ' || type_name || '.');
    END IF;
    RETURN n;
END $$;

CREATE OR REPLACE FUNCTION fit(s text, size int) RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    IF length(rtrim(s)) > size THEN PERFORM tsql.fail(2628, 'String or binary data would be truncated.'); END IF;
    RETURN left(s, size);
END $$;

CREATE OR REPLACE FUNCTION fit(b bytea, size int) RETURNS bytea LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    IF length(b) > size THEN PERFORM tsql.fail(2628, 'String or binary data would be truncated.'); END IF;
    RETURN b;
END $$;

CREATE OR REPLACE FUNCTION zeros(size int) RETURNS bytea LANGUAGE sql IMMUTABLE AS $$
    SELECT decode(repeat('00', size), 'hex') $$;

CREATE OR REPLACE FUNCTION last_bytes(b bytea, size int) RETURNS bytea LANGUAGE sql IMMUTABLE AS $$
    SELECT decode(right(encode(b, 'hex'), 2 * size), 'hex') $$;

CREATE OR REPLACE FUNCTION little_endian(n numeric, size int) RETURNS bytea LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE b bytea := tsql.zeros(size);
BEGIN
    FOR place IN 0 .. size - 1 LOOP
        b := set_byte(b, place, (n % 256)::int);
        n := div(n, 256);
    END LOOP;
    RETURN b;
END $$;

-- Code units that Postgres can't hold wait in plane 16.
CREATE OR REPLACE FUNCTION code_unit(unit int) RETURNS text LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT CASE WHEN unit = 0 OR unit BETWEEN 55296 AND 57343 THEN chr(1048576 + unit)
                WHEN unit BETWEEN 1 AND 65535 THEN chr(unit) END $$;

CREATE OR REPLACE FUNCTION octal(byte int) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT '\' || chr(48 + (byte >> 6) % 4) || chr(48 + (byte >> 3) % 8) || chr(48 + byte % 8) $$;

CREATE OR REPLACE FUNCTION to_utf16(s text) RETURNS bytea LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    escaped text := array_to_string(string_to_array(replace(s, '\', chr(1048668)), NULL) || ''::text, '\000');
    other text;
BEGIN
    -- Most text has few characters beyond ASCII, and replacing each kind at once is much the quicker way.
    FOR kinds IN 0 .. 8 LOOP
        IF length(escaped) = octet_length(escaped) THEN RETURN decode(escaped, 'escape'); END IF;
        other := substring(escaped FROM '[^\x01-\x7f]');
        escaped := replace(escaped, other || '\000', tsql.octal(ascii(other)) || tsql.octal(ascii(other) >> 8));
    END LOOP;
    RETURN (SELECT string_agg(substr(int4send(((ascii(c) & 255) << 8) + ((ascii(c) >> 8) & 255)), 3), '')
            FROM unnest(string_to_array(s, NULL)) c);
END $$;

CREATE OR REPLACE FUNCTION from_utf16(b bytea) RETURNS text LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT coalesce(string_agg(tsql.code_unit(get_byte(padded, place) + 256 * get_byte(padded, place + 1)), ''), '')
    FROM (SELECT b || '\x00'::bytea) p(padded), generate_series(0, length(b) - 1, 2) place $$;

-- `upper_half` has the characters of the bytes from 0x80 up.
CREATE OR REPLACE FUNCTION encoded(s text, upper_half text) RETURNS bytea LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT coalesce(string_agg(set_byte('\x00', 0, CASE WHEN ascii(c) & 65535 < 128 THEN ascii(c) & 127
                                                       ELSE 127 + strpos(upper_half, c) END), ''), '')
    FROM unnest(string_to_array(s, NULL)) c $$;

CREATE OR REPLACE FUNCTION decoded(b bytea, upper_half text) RETURNS text LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT coalesce(string_agg(CASE WHEN byte < 128 THEN tsql.code_unit(byte)
                                    ELSE substr(upper_half, byte - 127, 1) END, ''), '')
    FROM (SELECT get_byte(b, place) FROM generate_series(0, length(b) - 1) place) bytes(byte) $$;

CREATE OR REPLACE FUNCTION is_json(s text) RETURNS int LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN RETURN (json_typeof(s::json) IN ('object', 'array'))::int;
EXCEPTION WHEN invalid_text_representation THEN RETURN 0; END $$;

CREATE OR REPLACE FUNCTION at_most_8000(b bytea) RETURNS bytea LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    IF length(b) > 8000 THEN PERFORM tsql.fail(8152, 'String or binary data would be truncated.'); END IF;
    RETURN b;
END $$;

CREATE OR REPLACE FUNCTION guid_bytes(u uuid) RETURNS bytea LANGUAGE sql IMMUTABLE AS $$
    SELECT decode(replace(regexp_replace(u::text,
        '^(..)(..)(..)(..)-(..)(..)-(..)(..)', '\4\3\2\1\6\5\8\7'), '-', ''), 'hex') $$;

-- SQL Server compares the last group first, and the first three groups from their last byte.
CREATE OR REPLACE FUNCTION guid_order(u uuid) RETURNS bytea LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE digits text := replace(u::text, '-', '');
BEGIN
    RETURN decode(substr(digits, 21) || substr(digits, 17, 4)
        || substr(digits, 15, 2) || substr(digits, 13, 2) || substr(digits, 11, 2) || substr(digits, 9, 2)
        || substr(digits, 7, 2) || substr(digits, 5, 2) || substr(digits, 3, 2) || substr(digits, 1, 2), 'hex');
END $$;

CREATE OR REPLACE FUNCTION float_text(x float8, digits int) RETURNS text LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT regexp_replace(ltrim(to_char(x, '9.' || repeat('9', digits - 1) || 'EEEE')), 'e(.)(..)$', 'e\10\2') $$;

CREATE OR REPLACE FUNCTION short_float_text(x float8) RETURNS text LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT CASE WHEN split_part(long, 'e', 2)::int BETWEEN -4 AND 5 THEN trim_scale(long::numeric)::text
                ELSE regexp_replace(long, '\.?0*e', 'e') END
    FROM tsql.float_text(x, 6) long $$;

CREATE OR REPLACE FUNCTION ticks(t timestamp) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT (extract(epoch FROM t - timestamp '0001-01-01') * 10000000)::bigint $$;

CREATE OR REPLACE FUNCTION whole_seconds(ticks bigint) RETURNS timestamp LANGUAGE sql IMMUTABLE AS $$
    SELECT timestamp '0001-01-01' + make_interval(days => (ticks / 864000000000)::int,
                                                  secs => ticks % 864000000000 / 10000000) $$;

CREATE OR REPLACE FUNCTION offset_minutes(zoned numeric) RETURNS int LANGUAGE sql IMMUTABLE AS $$
    SELECT (zoned % 1 * 10000)::int - 1000 $$;

CREATE OR REPLACE FUNCTION offset_text(minutes int) RETURNS text LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT CASE WHEN minutes < 0 THEN '-' ELSE '+' END || to_char(make_interval(mins => abs(minutes)), 'HH24:MI') $$;

CREATE OR REPLACE FUNCTION local_ticks(zoned numeric) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT floor(zoned)::bigint + tsql.offset_minutes(zoned) * 600000000::bigint $$;

CREATE OR REPLACE FUNCTION zoned(local_ticks bigint, minutes int) RETURNS numeric LANGUAGE sql IMMUTABLE AS $$
    SELECT local_ticks - minutes * 600000000::bigint + (1000 + minutes) * 0.0001 $$;

-- Rounds, but never up to `ceiling`, which is the end of the type's range.
CREATE OR REPLACE FUNCTION round_ticks(ticks bigint, unit bigint, ceiling bigint) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN RETURN least((ticks + unit / 2) / unit * unit, ceiling - unit); END $$;

-- A datetime counts 300ths of a second.
CREATE OR REPLACE FUNCTION round_datetime(ticks bigint) RETURNS bigint LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN RETURN ticks - ticks % 10000000 + ((ticks % 10000000 * 3 + 50000) / 100000 * 100000 + 1) / 3; END $$;

CREATE OR REPLACE FUNCTION parse_moment(s text) RETURNS numeric LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    year_first text := regexp_replace(trim(s), '^(\d\d?)/(\d\d?)/(\d{4})', '\3/\1/\2');
    part text[] := regexp_match(year_first, '^(\d{4}[-/]\d\d?[-/]\d\d?|\d{8})?[ T]?'
        '(?:(\d\d?:\d\d(?::\d\d)?)(\.\d{1,9})?)? ?(?:Z|([-+]\d\d:\d\d))?$');
BEGIN
    IF part IS NULL THEN
        PERFORM tsql.fail(241, 'Conversion failed when converting date and/or time from character string.');
    END IF;
    RETURN tsql.zoned(
        tsql.ticks(coalesce(part[1], '1900-01-01')::date + coalesce(part[2], '0:00')::time)
            + (coalesce(part[3], '0')::numeric * 10000000)::bigint,
        coalesce(extract(epoch FROM part[4]::interval)::int / 60, 0));
END $$;

CREATE OR REPLACE FUNCTION add_months(ticks bigint, months int) RETURNS bigint LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT tsql.ticks(tsql.whole_seconds(ticks) + make_interval(months => months)) + ticks % 10000000 $$;

CREATE OR REPLACE FUNCTION spatial(wkt text, srid int) RETURNS text LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT srid || ':' || regexp_replace(regexp_replace(upper(wkt), '([A-Z]) *\(', '\1 (', 'g'), ' *, *', ', ', 'g') $$;

-- Splits a name such as dbo.[a.b] into its database, schema and table.
CREATE OR REPLACE FUNCTION name_parts(dotted text, database text) RETURNS text[] LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE parts text[] := ARRAY(
    SELECT rtrim(coalesce(replace(part[1], ']]', ']'), part[2], part[3]))
    FROM regexp_matches(dotted, '\[((?:[^]]|\]\])*)\]|"([^"]*)"|([^.["]+)', 'g') part);
BEGIN RETURN (ARRAY[database, 'dbo'])[:3 - cardinality(parts)] || parts; END $$;

CREATE OR REPLACE FUNCTION last_identity(sequence text) RETURNS numeric LANGUAGE plpgsql STRICT AS $$
DECLARE last numeric;
BEGIN EXECUTE 'SELECT last_value FROM ' || sequence INTO last; RETURN last; END $$;

-- Change Tracking. A change gets its version when it commits, and the lock on `versions` keeps those in order.
CREATE TABLE IF NOT EXISTS versions (database int PRIMARY KEY, version bigint NOT NULL);
CREATE TABLE IF NOT EXISTS tracked (database int, table_id int, min_version bigint, PRIMARY KEY (database, table_id));
CREATE TABLE IF NOT EXISTS changes (
    position bigserial, database int, table_id int, key jsonb, operation text, version bigint);
CREATE INDEX IF NOT EXISTS changes_by_version ON changes (database, version);

CREATE OR REPLACE FUNCTION tracking_version(int) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT coalesce(max(version), 0) FROM tsql.versions WHERE database = $1 $$;

CREATE OR REPLACE FUNCTION next_version(int) RETURNS bigint LANGUAGE sql AS $$
    INSERT INTO tsql.versions VALUES ($1, 1)
    ON CONFLICT (database) DO UPDATE SET version = versions.version + 1 RETURNING version $$;

CREATE OR REPLACE FUNCTION number_changes(int) RETURNS void LANGUAGE sql AS $$
    UPDATE tsql.changes SET version = (SELECT tsql.next_version($1)) WHERE database = $1 AND version IS NULL $$;

-- Forgets a table's changes, and makes `version` the oldest that a reader may start from.
CREATE OR REPLACE FUNCTION track_from(int, int, version bigint) RETURNS void LANGUAGE sql AS $$
    DELETE FROM tsql.changes WHERE (database, table_id) = ($1, $2);
    INSERT INTO tsql.tracked VALUES ($1, $2, $3) ON CONFLICT (database, table_id) DO UPDATE SET min_version = $3 $$;

-- Its arguments are the database, the table, and the key's columns.
CREATE OR REPLACE FUNCTION track() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    old_key jsonb := (SELECT jsonb_object_agg(key, value) FROM jsonb_each(to_jsonb(OLD)) WHERE key = ANY (TG_ARGV));
    new_key jsonb := (SELECT jsonb_object_agg(key, value) FROM jsonb_each(to_jsonb(NEW)) WHERE key = ANY (TG_ARGV));
BEGIN
    INSERT INTO tsql.changes (database, table_id, key, operation)
    SELECT TG_ARGV[0]::int, TG_ARGV[1]::int, key, operation
    FROM (VALUES (old_key, 'D'), (new_key, 'I'), (new_key, 'U')) change(key, operation)
    WHERE key IS NOT NULL AND (operation = 'U') = coalesce(old_key = new_key, false);
    RETURN NULL;
END $$;

RESET search_path;
