-- One row. Its revision grows with every change, and writers lock it to take turns.
CREATE TABLE catalog (revision BIGINT NOT NULL);
INSERT INTO catalog (revision) VALUES (0);

-- Times are milliseconds since the Unix epoch. A spec is the rule's JSON, as the API takes it.
CREATE TABLE rules (
    id         BIGINT PRIMARY KEY,
    name       TEXT   NOT NULL UNIQUE,
    source     TEXT   NOT NULL DEFAULT 'api',
    spec       TEXT   NOT NULL,
    revision   BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL DEFAULT 0,
    updated_at BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX rules_by_revision ON rules (revision);

CREATE TABLE rule_changes (
    id          BIGINT PRIMARY KEY,
    rule_id     BIGINT NOT NULL,
    rule_name   TEXT   NOT NULL,
    changed_at  BIGINT NOT NULL,
    changed_by  TEXT   NOT NULL,
    spec_before TEXT,
    spec_after  TEXT
);
CREATE INDEX rule_changes_by_rule ON rule_changes (rule_id, id);

-- Triggers keep the revisions, so that an edit made by hand takes effect too.
CREATE TRIGGER rule_inserted AFTER INSERT ON rules BEGIN
    UPDATE catalog SET revision = revision + 1;
    UPDATE rules SET revision = (SELECT revision FROM catalog) WHERE id = NEW.id;
END;

CREATE TRIGGER rule_updated AFTER UPDATE OF id, name, source, spec ON rules BEGIN
    UPDATE catalog SET revision = revision + 1;
    UPDATE rules SET revision = (SELECT revision FROM catalog) WHERE id = NEW.id;
END;

CREATE TRIGGER rule_deleted AFTER DELETE ON rules BEGIN
    UPDATE catalog SET revision = revision + 1;
END;
