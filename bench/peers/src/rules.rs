//! The limits that a Redis contender enforces.

use crate::server::Check;

#[derive(clap::Args)]
pub struct Rules {
    #[arg(long)]
    pub redis_url: String,
    /// One rule for each.
    #[arg(long, value_delimiter = ',', required = true)]
    pub subjects: Vec<Subject>,
    #[arg(long)]
    pub limit: u64,
    #[arg(long)]
    pub window_seconds: u64,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Subject {
    User,
    Ip,
    Global,
}

impl Subject {
    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Ip => "ip",
            Self::Global => "global",
        }
    }

    pub fn of(self, check: &Check) -> Option<&str> {
        match self {
            Self::User => check.user_id.as_deref(),
            Self::Ip => check.ip.as_deref(),
            Self::Global => Some(""),
        }
    }
}
