//! The tools that a policy knows, each with the checks that apply to it.

use std::sync::Arc;

use foldhash::HashMap;

use crate::Path;
use crate::cel::Reads;
use crate::rules::{Factor, Limit, Pattern, Rule};
use crate::schema::Schema;
use crate::scoring::{Term, fold};

#[derive(Default)]
pub struct Catalog {
    pub tools: Vec<Tool>,
    /// Places in `tools`, by folded name.
    pub index: HashMap<String, usize>,
}

pub struct Tool {
    pub name: String,
    pub category: Term,
    pub action: Term,
    pub data_class: Term,
    pub effect: String,
    pub schema: Option<Schema>,
    pub targets: Vec<Path>,
    /// Text arguments whose links are targets.
    pub links: Vec<Path>,
    pub trusted: Trusted,
    pub bind_files: Vec<Path>,
    pub bind_git: bool,
    /// Gives the action, or actions, that a call has by its arguments.
    pub raises: Option<crate::cel::Expression>,
    pub plan: Plan,
}

/// How much of a tool's result is trusted text.
#[derive(PartialEq, Eq)]
pub enum Trusted {
    Wholly,
    /// Every word under `text` is trusted. A value under `names` is trusted only as a whole, since
    /// whoever chose it may have written a sentence into it.
    Parts {
        text: Vec<Path>,
        names: Vec<Path>,
    },
}

impl Trusted {
    pub const NOTHING: Self = Self::Parts { text: Vec::new(), names: Vec::new() };
}

/// The checks for one tool, so that a call costs the same however many other tools and rules there are.
#[derive(Default)]
pub struct Plan {
    pub posture: Vec<Arc<Rule>>,
    pub exceptions: Vec<Arc<Rule>>,
    pub factors: Vec<Arc<Factor>>,
    pub rules: Vec<Arc<Rule>>,
    pub limits: Vec<Arc<Limit>>,
    pub facts: Vec<Arc<crate::facts::Fact>>,
}

impl Catalog {
    pub fn find(&self, name: &str) -> Option<&Tool> {
        self.tools.get(*self.index.get(fold(name).as_ref())?)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.tools.iter().map(|tool| tool.name.as_str())
    }

    /// The places of the tools that a pattern matches.
    pub fn matching(&self, pattern: &Pattern) -> Vec<usize> {
        match pattern {
            Pattern::Name(name) => self.index.get(name).copied().into_iter().collect(),
            Pattern::Glob(_) => {
                self.index.iter().filter(|(name, _)| pattern.matches(name)).map(|(_, place)| *place).collect()
            }
        }
    }
}

impl Tool {
    pub fn reads(&self) -> impl Iterator<Item = &Reads> {
        self.plan.reads().chain(self.raises.iter().map(|raises| &*raises.reads))
    }
}

impl Plan {
    /// What the score, the posture and the exceptions read. They are judged together.
    pub fn baseline_reads(&self) -> impl Iterator<Item = &Reads> {
        let conditions = self.posture.iter().chain(&self.exceptions).flat_map(|rule| &rule.when);
        conditions.chain(self.factors.iter().map(|factor| &factor.value)).map(|expression| &*expression.reads)
    }

    pub fn reads(&self) -> impl Iterator<Item = &Reads> {
        let rules = self.rules.iter().flat_map(|rule| &rule.when);
        let others =
            rules.chain(self.facts.iter().flat_map(|fact| fact.expressions())).map(|expression| &*expression.reads);
        self.baseline_reads().chain(others).chain(self.limits.iter().flat_map(|limit| limit.reads()))
    }
}
