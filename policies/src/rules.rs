//! The checks that a policy is made of, as they are once loaded.

use std::sync::Arc;

use globset::{Glob, GlobMatcher};
use proto::{Quorum, Verdict};

use crate::MAX_NAME_BYTES;
use crate::cel::{Expression, Reads};
use crate::number::Decimal;
use crate::scoring::fold;

/// A rule of the policy or its posture, or an exception.
pub struct Rule {
    pub id: String,
    pub when: Option<Expression>,
    pub verdict: Verdict,
    pub reason: String,
    /// For the model.
    pub message: String,
    pub terms: Option<Arc<Terms>>,
    pub lifts_deny: bool,
}

pub struct Limit {
    /// For a delegation's limit, `agent:id`.
    pub id: String,
    /// A digest of all that decides which spending counts. `max`, `window`, `tools` and `when` are not in it.
    pub shape: [u8; 32],
    pub max: Decimal,
    /// None for a whole run.
    pub window: Option<i64>,
    pub exceeded: Verdict,
    pub reason: String,
    pub terms: Option<Arc<Terms>>,
    pub(crate) when: Option<Expression>,
    pub(crate) sum: Option<Expression>,
    pub(crate) per: Vec<Expression>,
}

/// A term of the risk score that the policy adds.
pub struct Factor {
    pub id: String,
    pub weight: u64,
    pub value: Expression,
}

/// Halts after so many denials in a window.
pub struct Breaker {
    pub id: String,
    pub denials: u32,
    pub window: i64,
    /// Whether it counts and halts all agents together, and not each root agent's tree by itself.
    pub halts_all: bool,
}

/// What it takes to approve a call.
#[derive(Clone, Debug)]
pub struct Terms {
    pub lifetime: i64,
    pub quorum: Quorum,
}

pub struct Approvals {
    /// For whatever escalates without terms of its own.
    pub terms: Terms,
    /// How long a rejected call is denied.
    pub hold_off: i64,
    /// For a root agent and its descendants together.
    pub max_open: u32,
}

impl Default for Approvals {
    fn default() -> Self {
        let terms = Terms { lifetime: 15 * proto::time::MINUTE, quorum: Quorum { people: 1, groups: Vec::new() } };
        Self { terms, hold_off: proto::time::HOUR, max_open: 100 }
    }
}

impl Limit {
    pub(crate) fn reads(&self) -> impl Iterator<Item = &Reads> {
        self.when.iter().chain(&self.sum).chain(&self.per).map(|expression| &*expression.reads)
    }
}

/// A tool's name, or a glob of names.
pub enum Pattern {
    Name(String),
    Glob(GlobMatcher),
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = fold(text);
        if text.len() > MAX_NAME_BYTES {
            return Err(format!("a tool's name or glob may be {MAX_NAME_BYTES} bytes at most"));
        } else if !text.contains(['*', '?', '[', '{']) {
            return Ok(Self::Name(text.into_owned()));
        }
        Glob::new(&text)
            .map(|glob| Self::Glob(glob.compile_matcher()))
            .map_err(|error| format!("`{text}` is not a glob: {}", error.kind()))
    }

    pub fn matches(&self, folded: &str) -> bool {
        match self {
            Self::Name(name) => name == folded,
            Self::Glob(glob) => glob.is_match(folded),
        }
    }
}
