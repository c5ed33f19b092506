use std::fs::File;

use serde_json::json;

use crate::shell::{Outcome, PER_USER, admin, bare};
use crate::support::Daemon;

#[tokio::test]
async fn other_peoples_text_cannot_steer_the_terminal() {
    let service = Daemon::start(&[]).await;
    let text = "\u{1b}[2J\u{9b}31m\u{202e}\r\nforged";
    let rule = json!({
        "name": "r\u{202e}", "description": text, "limit": 0, "window": "1h", "subject": "user",
        "match": {"users": text}, "except": {"attributes": {text: "x"}},
    });
    service.add_rule(rule).await;
    service.check(json!({"user_id": text})).await.expect(429);
    assert_eq!(
        admin(&service, "rules get 1 --json").json()["description"],
        text
    );

    let exported = admin(&service, "rules export").succeeds();
    assert!(
        !exported.contains(['\u{1b}', '\u{9b}', '\r']),
        "{exported:?}"
    );

    let lines = [
        "rules list",
        "rules get 1",
        "rules get 1 --json",
        "rules denials 1",
    ];
    let edits = [
        "rules update 1 --user x",
        "history",
        "revert 2",
        "rules delete 1",
    ];
    let mut outputs = vec![admin(&service, "explain --user").arg(text).succeeds()];
    outputs.push(
        admin(&service, "rules update 1 --set")
            .arg(format!("{text}=1"))
            .exits(2)
            .1,
    );
    outputs.extend(
        lines
            .iter()
            .chain(&edits)
            .map(|line| admin(&service, line).succeeds()),
    );
    for output in outputs {
        assert!(output.contains("forged"), "{output:?}");
        assert!(
            !output.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\r']),
            "{output:?}"
        );
        assert!(!output.contains("\nforged"), "{output:?}");
    }
}

#[tokio::test]
async fn a_closed_pipe_is_no_fault_but_a_full_disk_is() {
    let service = Daemon::start(&[]).await;
    admin(&service, PER_USER).succeeds();
    let closed = || std::io::pipe().unwrap().1;
    for line in ["rules list", "rules export", "completions bash"] {
        admin(&service, line).stdout(closed()).succeeds();
    }
    admin(&service, "check --user ann --cost 3")
        .stdout(closed())
        .exits(1);
    admin(&service, "rules get nobody")
        .stderr(closed())
        .exits(5);
    if cfg!(target_os = "linux") {
        let full = File::create("/dev/full").unwrap();
        admin(&service, "rules export")
            .stdout(full)
            .fails(2, "cannot write");
    }
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = bare("completions").arg(shell).succeeds();
        assert!(
            script.contains("validate") && script.contains("dry-run"),
            "{shell}"
        );
    }
}
