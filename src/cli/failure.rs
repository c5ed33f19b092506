//! How a command ends: its exit code, and the message if it failed.

use std::fmt::Display;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    No = 1,
    /// Also what clap exits with on a wrong flag.
    Invalid = 2,
    Unavailable = 3,
    Refused = 4,
    NotFound = 5,
    Conflict = 6,
}

impl Exit {
    pub const HELP: &str = "\
Exit codes:
  0  done
  1  the check is denied, the service is not ready, or it could not start
  2  a flag, a value or a file is invalid
  3  the service cannot be reached, or its store is down
  4  the token is missing, unknown or too weak
  5  no such rule or change
  6  a conflict: the name is taken, the rule is the rules file's, or it changed meanwhile";
}

#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    pub message: String,
}

impl Failure {
    pub fn new(exit: Exit, message: impl Display) -> Self {
        Self {
            exit,
            message: message.to_string(),
        }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(Exit::Invalid, message)
    }
}
