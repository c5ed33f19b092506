//! Runs commands as an operator would type them.

use std::process::Command;

use serde_json::Value;

use crate::support::{ADMIN_TOKEN, Daemon, ratelimitd};

pub const PER_USER: &str = "rules create per-user --limit 2 --window 1h --subject user";

/// `line`, split at spaces, with no address or token.
pub fn bare(line: &str) -> Command {
    let mut command = ratelimitd();
    command.args(line.split_whitespace());
    command
}

/// `line` as the admin of `service`, in its folder.
pub fn admin(service: &Daemon, line: &str) -> Command {
    let mut command = bare(line);
    command
        .env("RATELIMITD_URL", &service.url)
        .env("RATELIMITD_TOKEN", ADMIN_TOKEN);
    command.current_dir(&service.dir);
    command
}

pub trait Outcome {
    /// Asserts the exit code, and returns standard output and standard error.
    fn exits(&mut self, code: i32) -> (String, String);

    #[track_caller]
    fn succeeds(&mut self) -> String {
        let (stdout, stderr) = self.exits(0);
        assert_eq!(stderr, "");
        stdout
    }

    /// Asserts an error that mentions `cause`, and no other output.
    #[track_caller]
    fn fails(&mut self, code: i32, cause: &str) {
        let (stdout, stderr) = self.exits(code);
        assert!(stderr.contains(cause), "expected {cause:?} in {stderr:?}");
        assert_eq!(stdout, "");
    }

    #[track_caller]
    fn json(&mut self) -> Value {
        serde_json::from_str(&self.succeeds()).unwrap()
    }

    /// Asserts that some line of the output has all of `cells`.
    #[track_caller]
    fn shows(&mut self, cells: &[&str]) {
        let text = self.succeeds();
        let found = text
            .lines()
            .any(|line| cells.iter().all(|cell| line.contains(cell)));
        assert!(found, "expected a line with {cells:?} in\n{text}");
    }
}

impl Outcome for Command {
    #[track_caller]
    fn exits(&mut self, code: i32) -> (String, String) {
        let output = self.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|s| String::from_utf8(s).unwrap());
        assert_eq!(
            output.status.code(),
            Some(code),
            "{self:?}\n{stdout}{stderr}"
        );
        (stdout, stderr)
    }
}
