//! Changes to rules: as they are made, and as they are kept.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::Error;
use crate::clock::timestamp;
use crate::invalid::Invalid;
use crate::rule::{RuleSpec, Source};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Create,
    Update,
    Delete,
}

impl ChangeKind {
    pub(super) fn between(existed: bool, exists: bool) -> Self {
        match (existed, exists) {
            (_, false) => Self::Delete,
            (false, true) => Self::Create,
            (true, true) => Self::Update,
        }
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Change {
    #[serde(skip)]
    pub rule_id: i64,
    #[serde(skip)]
    pub source: Source,
    pub rule_name: String,
    pub action: ChangeKind,
    pub before: Option<RuleSpec>,
    pub after: Option<RuleSpec>,
}

/// One entry of the history.
#[derive(Debug, Serialize, ToSchema)]
pub struct Record {
    pub id: i64,
    pub rule_id: i64,
    pub rule_name: String,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// The token's name, or `rules file`.
    pub by: String,
    pub action: ChangeKind,
    // As stored, so that what a newer release wrote can still be shown.
    #[schema(value_type = Option<RuleSpec>)]
    before: Option<Box<RawValue>>,
    #[schema(value_type = Option<RuleSpec>)]
    after: Option<Box<RawValue>>,
}

/// One of the two versions that a change connects.
#[derive(Clone, Copy, Debug, Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    #[default]
    Before,
    After,
}

impl Record {
    pub(super) fn new(
        id: i64,
        rule_id: i64,
        rule_name: String,
        (at, by): (i64, String),
        before: Option<String>,
        after: Option<String>,
    ) -> Self {
        let action = ChangeKind::between(before.is_some(), after.is_some());
        let [before, after] = [before, after].map(|json| RawValue::from_string(json?).ok());
        Self {
            id,
            rule_id,
            rule_name,
            at: timestamp(at.max(0) as u64),
            by,
            action,
            before,
            after,
        }
    }

    /// `None` where the rule did not exist.
    pub fn version(&self, side: Side) -> Result<Option<RuleSpec>, Error> {
        let json = match side {
            Side::Before => &self.before,
            Side::After => &self.after,
        };
        let spec = json.as_ref().map(|json| RuleSpec::from_stored(json.get()));
        spec.transpose().map_err(|cause| {
            Error::Conflict(Invalid::new(
                "change",
                format!("this release cannot read that version: {cause}"),
            ))
        })
    }
}
