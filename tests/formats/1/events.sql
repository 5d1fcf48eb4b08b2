BEGIN TRANSACTION;
CREATE TABLE erased (user TEXT PRIMARY KEY, number INTEGER NOT NULL);
INSERT INTO "erased" VALUES('gone',3);
CREATE TABLE erased_ids (digest BLOB PRIMARY KEY);
CREATE TABLE events (
    number INTEGER PRIMARY KEY, id TEXT, user TEXT NOT NULL, item TEXT NOT NULL,
    rating REAL, event TEXT, timestamp INTEGER NOT NULL, context TEXT NOT NULL, UNIQUE (user, id)
);
INSERT INTO "events" VALUES(1,'a','3','1',5.0,NULL,1700000000000,'{"place": "home"}');
INSERT INTO "events" VALUES(2,NULL,'3','4',2.0,NULL,1700000001000,'{}');
CREATE TABLE hidden (item TEXT PRIMARY KEY);
INSERT INTO "hidden" VALUES('2');
CREATE TABLE state (identity TEXT NOT NULL, last INTEGER NOT NULL, hidden_changes INTEGER NOT NULL);
INSERT INTO "state" VALUES('82031d99d0de4d26a67c6c44c3ac30eb',3,1);
CREATE INDEX events_by_user ON events (user, number);
COMMIT;
PRAGMA application_id = 1129465155;
PRAGMA user_version = 1;
