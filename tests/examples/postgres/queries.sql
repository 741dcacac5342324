-- Each of these runs some expression often enough to be compiled in the middle of the query.
\echo scans, aggregates and joins
SELECT count(*), sum(a * b), max(t) FROM facts WHERE b % 3 = 1 AND t LIKE '%1%';
SELECT b % 5, avg(a), count(t) FILTER (WHERE a > 100) FROM facts GROUP BY 1 ORDER BY 1;
SELECT sum(CASE WHEN x.b < y.b THEN 1 ELSE -2 END) FROM facts x JOIN facts y ON x.a = y.b + 1;

\echo a subquery that is compiled while its outer expression runs
SELECT sum((SELECT count(*) FROM facts i WHERE i.a < 50 AND i.b > o.a)) FROM facts o WHERE a < 20;

\echo an error in compiled code, and the session after it
SELECT sum(1 / (a - 2900)) FROM facts;
SELECT sum(a + 1) FROM facts;

\echo subtransactions
DO $$
DECLARE caught int := 0;
BEGIN
    FOR i IN 1..2 LOOP
        BEGIN
            PERFORM sum(1 / (a - 2900)) FROM facts;
        EXCEPTION WHEN division_by_zero THEN caught := caught + 1;
        END;
    END LOOP;
    RAISE NOTICE 'caught %', caught;
END $$;

\echo a cursor that is compiled in a subtransaction that is rolled back
BEGIN;
DECLARE rows CURSOR FOR SELECT a * 2 + b FROM facts WHERE a % 7 <> 0;
FETCH 2 FROM rows;
SAVEPOINT before;
MOVE 2000 IN rows;
ROLLBACK TO before;
FETCH 2 FROM rows;
DECLARE held CURSOR WITH HOLD FOR SELECT a - b FROM facts WHERE a + b > 2900;
COMMIT;
FETCH 2 FROM held;

\echo a cursor that outlives its subtransaction, and is read in both directions
BEGIN;
SAVEPOINT opening;
DECLARE both_ways SCROLL CURSOR FOR SELECT a * 3 + b FROM facts WHERE a % 3 <> 1;
FETCH both_ways;
RELEASE opening;
MOVE 1500 IN both_ways;
FETCH BACKWARD 2 FROM both_ways;
COMMIT;

\echo a loop that commits while its query is open
DO $$
DECLARE value int; total bigint := 0;
BEGIN
    FOR value IN SELECT a * 2 + b FROM facts WHERE a % 2 = 0 LOOP
        total := total + value;
        IF value % 500 = 0 THEN COMMIT; END IF;
    END LOOP;
    RAISE NOTICE 'total %', total;
END $$;

\echo an aggregate that spills, and so makes new expressions in the middle of the query
SET work_mem = '64kB';
SET enable_sort = off;
SELECT count(*), sum(total) FROM (SELECT sum(a * b) AS total FROM facts GROUP BY t) groups;
RESET work_mem;
RESET enable_sort;

\echo a prepared statement
SET plan_cache_mode = force_generic_plan;
PREPARE above(int) AS SELECT count(*) FROM facts WHERE a + b > $1;
EXECUTE above(10);
EXECUTE above(2000);

\echo parallel workers
SET force_parallel_mode = on;
SELECT sum(a * b) FROM facts WHERE b % 2 = 0;
RESET force_parallel_mode;

\echo cancellation
SELECT count(*) FROM facts WHERE CASE WHEN a = 2900 THEN pg_cancel_backend(pg_backend_pid()) END;
SELECT sum(b - 1) FROM facts;
