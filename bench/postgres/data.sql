-- The benchmark's tables. Every value is a function of its row's number.
CREATE TABLE sales AS
SELECT n AS id, n * 7919 % 1000 AS shop, (n % 50 + 1)::int AS quantity,
       (n * 31 % 10000)::float8 / 100 AS price, (n % 11)::float8 / 100 AS discount,
       (n % 9)::float8 / 100 AS tax, (n % 3)::int AS flag, date '2020-01-01' + (n % 1500)::int AS day,
       (n % 7)::int AS kind, (n * 13 % 100000)::numeric / 100 AS fee, 'note ' || n % 9973 AS note
FROM generate_series(1::bigint, 6000000) n;
CREATE UNIQUE INDEX ON sales (id);

CREATE TABLE shops AS SELECT n::bigint AS shop, n % 10 AS region FROM generate_series(0, 999) n;

CREATE TABLE readings (sensor int, at int, level float8) PARTITION BY HASH (sensor);
SELECT format('CREATE TABLE readings_%s PARTITION OF readings FOR VALUES WITH (MODULUS 200, REMAINDER %s)',
              n, n)
FROM generate_series(0, 199) n \gexec
INSERT INTO readings SELECT n % 5000, n, n % 977 FROM generate_series(1, 200000) n;

-- The planner takes a function's word for how many rows it gives, and for what it costs.
CREATE FUNCTION few() RETURNS SETOF bigint LANGUAGE plpgsql ROWS 1000000
AS 'BEGIN RETURN QUERY SELECT generate_series(1::bigint, 100); END';
CREATE FUNCTION many() RETURNS SETOF int LANGUAGE plpgsql ROWS 10
AS 'BEGIN RETURN QUERY SELECT generate_series(1, 3500); END';
CREATE FUNCTION in_range(float8) RETURNS bool LANGUAGE plpgsql COST 10000 PARALLEL SAFE
AS 'BEGIN RETURN $1 < 2; END';

CREATE EXTENSION pg_prewarm;
VACUUM (ANALYZE, FREEZE);
CHECKPOINT;
