use std::fs::{File, write};

use serde_json::json;
use tempfile::NamedTempFile;

use crate::shell::{Outcome, PER_USER, admin, bare};
use crate::shipped::RULES;
use crate::support::Daemon;

const TWO_RULES: &str = "\
rules:
  - {name: per-user, limit: 50, window: 1h, subject: user}
  - {name: scraper, action: block, match: {ips: 198.51.100.7}}
";

fn file(text: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    write(&file, text).unwrap();
    file
}

#[tokio::test]
async fn apply_prints_a_diff_and_prunes_only_when_asked() {
    let service = Daemon::start(&[]).await;
    admin(&service, PER_USER).succeeds();
    admin(&service, "rules create old --action allow --user x").succeeds();
    write(service.dir.path().join("rules.yml"), TWO_RULES).unwrap();
    let before = service.get("/export").await.text;

    let plan = admin(&service, "rules apply rules.yml --prune --dry-run").succeeds();
    for part in [
        "- old\n",
        "~ per-user\n    limit: 2 -> 50\n",
        "+ scraper\n    action: block\n",
        "Dry run: 1 to create, 1 to update, 1 to delete, 0 unchanged.\n",
    ] {
        assert!(plan.contains(part), "expected {part:?} in\n{plan}");
    }
    assert_eq!(service.get("/export").await.text, before);

    admin(&service, "rules apply rules.yml").shows(&["1 created, 1 updated, 0 deleted"]);
    admin(&service, "rules apply rules.yml --prune").shows(&["1 deleted, 2 unchanged"]);
    service
        .get("/rule")
        .await
        .has(json!({"rules": [{"limit": 50}, {"name": "scraper"}]}));
}

#[tokio::test]
async fn export_then_apply_changes_nothing() {
    let service = Daemon::start(&["--rules-file", RULES]).await;
    admin(&service, PER_USER)
        .args(["--set", "match.api_keys=secret"])
        .succeeds();
    admin(&service, "rules update per-user --set name=renamed").succeeds();
    let odd = "tab\t \u{1b} \u{9b} \u{202e} \u{2028} \"quoted\": #1\r\nnext ";
    for (name, text) in [
        ("007", odd),
        ("true", "one\n\ttwo \u{202e}\n"),
        ("1e3", "a \u{202e} b"),
    ] {
        let rule = json!({"name": name, "description": text, "action": "allow", "match": {"users": "1.10"}});
        service.add_rule(rule).await;
    }
    for export in ["rules export", "rules export --json"] {
        let exported = file(admin(&service, export).succeeds());
        let mut apply = admin(&service, "rules apply - --prune");
        let outcome = apply.stdin(File::open(&exported).unwrap()).succeeds();
        assert_eq!(
            outcome, "0 created, 0 updated, 0 deleted, 13 unchanged.\n",
            "{export}"
        );
    }
}

#[tokio::test]
async fn a_refused_apply_changes_no_rule() {
    let owned = file("rules: [{name: scraper, action: block, match: {users: x}}]");
    let service = Daemon::start(&["--rules-file", owned.path().to_str().unwrap()]).await;
    admin(&service, "rules apply")
        .arg(file(TWO_RULES).path())
        .fails(6, "the rules file");
    // What a failed `export |` leaves behind.
    admin(&service, "rules apply - --prune").fails(2, "empty");
    service
        .get("/rule")
        .await
        .has(json!({"rules": [{"name": "scraper"}]}));
}

#[test]
fn validate_needs_no_service_and_names_the_line() {
    let validate = |text: &[u8]| {
        let mut command = bare("rules validate -");
        command.stdin(file(text).reopen().unwrap());
        command
    };
    assert_eq!(
        validate(TWO_RULES.as_bytes()).succeeds(),
        "Valid: 2 rules.\n"
    );
    let from_windows = format!("\u{feff}{}", TWO_RULES.replace('\n', "\r\n"));
    let utf16: Vec<u8> = from_windows
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(validate(&utf16).succeeds(), "Valid: 2 rules.\n");

    validate(TWO_RULES.replace("1h", "soon").as_bytes()).fails(2, "line 2");
    validate(TWO_RULES.replace("scraper", "per-user").as_bytes()).fails(2, "line 3");
    bare("rules validate missing.yml").fails(2, "missing.yml");
}

#[test]
fn quoted_numbers_are_read_and_stray_characters_are_named() {
    let validate = |from: &str, to: &str| {
        let mut command = bare("rules validate - --json");
        command.stdin(file(TWO_RULES.replace(from, to)).reopen().unwrap());
        command
    };
    assert_eq!(validate("50", "'50'").json()["rules"][0]["limit"], 50);
    validate("50", "'5.000'").fails(2, "expected a whole number");
    validate("  -", "\t-").fails(2, "line 2 is indented with a tab");
    validate("rules:", "```yaml\nrules:").fails(2, "line 1 is a Markdown fence");
    validate("limit: ", "limit:\u{a0}").fails(2, "line 2 has a no-break space");
}
