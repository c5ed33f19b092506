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

-- Triggers keep the revisions, so that an edit made by hand reaches every instance too.
CREATE FUNCTION ratelimitd_next_revision() RETURNS trigger LANGUAGE plpgsql
SET search_path FROM CURRENT AS $$
BEGIN
    UPDATE catalog SET revision = revision + 1;
    NOTIFY ratelimitd_rules;
    RETURN NULL;
END $$;

CREATE FUNCTION ratelimitd_stamp_revision() RETURNS trigger LANGUAGE plpgsql
SET search_path FROM CURRENT AS $$
BEGIN
    NEW.revision := (SELECT revision FROM catalog);
    RETURN NEW;
END $$;

CREATE TRIGGER next_revision BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON rules
    FOR EACH STATEMENT EXECUTE FUNCTION ratelimitd_next_revision();
CREATE TRIGGER stamp_revision BEFORE INSERT OR UPDATE ON rules
    FOR EACH ROW EXECUTE FUNCTION ratelimitd_stamp_revision();
