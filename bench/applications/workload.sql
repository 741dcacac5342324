-- A shop's orders: loading, indexes, joins, grouping, windows, JSON, triggers and a rollback.
CREATE TABLE customer(id INTEGER PRIMARY KEY, name TEXT NOT NULL, region INTEGER, spent INTEGER DEFAULT 0);
CREATE TABLE product(id INTEGER PRIMARY KEY, title TEXT UNIQUE, cents INTEGER, details TEXT);
CREATE TABLE sale(id INTEGER PRIMARY KEY, customer REFERENCES customer, product REFERENCES product,
                  amount INTEGER CHECK (amount > 0), day TEXT);
CREATE TRIGGER spend AFTER INSERT ON sale BEGIN
    UPDATE customer SET spent = spent + new.amount * (SELECT cents FROM product WHERE id = new.product)
    WHERE id = new.customer;
END;
CREATE VIEW dice AS WITH RECURSIVE roll(n, r) AS (
    SELECT 1, 48271 UNION ALL SELECT n + 1, r * 48271 % 2147483647 FROM roll) SELECT * FROM roll;
PRAGMA foreign_keys = ON;

BEGIN;
INSERT INTO customer(id, name, region) SELECT n, printf('%c%x', char(65 + r % 26), r), r % 17 FROM dice LIMIT 10000;
INSERT INTO product SELECT n, 'item ' || hex(r), 50 + r % 9000,
    json_object('grams', r % 700, 'tags', json_array(r % 5, r % 11, r % 23)) FROM dice LIMIT 2000;
INSERT INTO sale SELECT n, 1 + r % 10000, 1 + r / 7 % 2000, 1 + r / 11 % 9,
    date('2020-01-01', '+' || (r / 13 % 1000) || ' days') FROM dice LIMIT 120000;
CREATE INDEX sale_by_customer ON sale(customer, day);
CREATE INDEX sale_by_product ON sale(product);
COMMIT;
ANALYZE;

SELECT region, count(*), sum(amount * cents), round(avg(cents), 3), count(DISTINCT product)
FROM sale JOIN customer ON customer.id = customer JOIN product ON product.id = product GROUP BY region;
SELECT strftime('%Y-%m', day) AS month, sum(amount), sum(sum(amount)) OVER (ORDER BY min(day))
FROM sale GROUP BY month;
SELECT count(*), sum(gap) FROM (SELECT julianday(day) - julianday(lag(day) OVER (
    PARTITION BY customer ORDER BY day)) AS gap FROM sale) WHERE gap > 30;
SELECT tag.value, sum(amount * (details ->> 'grams'))
FROM product, json_each(details, '$.tags') AS tag JOIN sale ON product = product.id GROUP BY 1;
SELECT name, spent FROM customer WHERE name LIKE '%a%b%' AND NOT EXISTS (
    SELECT 1 FROM sale WHERE customer = customer.id AND amount = 9) ORDER BY spent DESC, id LIMIT 20;

BEGIN;
UPDATE sale SET product = 1 + product * 3 % 2000 WHERE id % 3 = 0;
DELETE FROM sale WHERE day < '2020-07-01';
SELECT count(*), sum(product) FROM sale;
ROLLBACK;
VACUUM;
PRAGMA integrity_check;
.sha3sum
