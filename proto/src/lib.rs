//! The one definition of Tollbook's requests, answers, entries and stored rows, and of their JSON.
//!
//! The types are generated from `tollbook/v1/*.proto`; `build/shape.rs` says how fields appear in JSON.

pub mod json;
pub mod text;
pub mod time;
pub mod tokens;

include!(concat!(env!("OUT_DIR"), "/tollbook.v1.rs"));

pub use entry::Event;

/// The encoded `FileDescriptorSet`, for gRPC reflection and for generating stubs.
pub const DESCRIPTOR: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptor.bin"));

/// A JSON object: under `schemas` each message's JSON Schema, and under `rpcs` what each RPC takes and gives.
pub const SCHEMAS: &str = include_str!(concat!(env!("OUT_DIR"), "/schemas.json"));

/// An enum that people and JSON know by lower-case names, such as `timed_out`.
pub trait Named: Copy + Into<i32> + TryFrom<i32> {
    /// By number. The unspecified value has the empty name.
    const NAMES: &'static [&'static str];

    fn name(self) -> &'static str {
        usize::try_from(self.into()).ok().and_then(|index| Self::NAMES.get(index)).unwrap_or(&"")
    }

    /// Reads a name without regard to case. The error lists the names that there are.
    fn parse(name: &str) -> Result<Self, String> {
        let known = (0..).zip(Self::NAMES).skip(1).find(|(_, known)| known.eq_ignore_ascii_case(name.trim()));
        known
            .and_then(|(number, _)| Self::try_from(number).ok())
            .ok_or_else(|| format!("expected one of {}", Self::NAMES.get(1..).unwrap_or_default().join(", ")))
    }
}

macro_rules! names {
    ($name:ident, $names:expr) => {
        impl Named for $name {
            const NAMES: &'static [&'static str] = &$names;
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/names.rs"));

impl Record {
    pub fn event(&self) -> Option<&Event> {
        self.entry.as_ref()?.event.as_ref()
    }

    pub fn time(&self) -> i64 {
        self.entry.as_ref().map_or(0, |entry| entry.time)
    }

    pub fn actor(&self) -> &str {
        self.entry.as_ref().map_or("", |entry| &entry.actor)
    }

    pub fn place(&self) -> EntryRef {
        EntryRef { seq: self.seq, hash: self.hash.clone() }
    }
}

impl Event {
    /// Every `kind`.
    pub const KINDS: [&str; 15] = [
        "genesis",
        "policy",
        "token",
        "delegation",
        "revocation",
        "decision",
        "outcome",
        "run",
        "preapproval",
        "vote",
        "expiry",
        "halt",
        "resume",
        "erasure",
        "leader",
    ];

    /// The agent that the event is about, and its run; each is empty where there is none.
    pub fn subject(&self) -> (&str, &str) {
        match self {
            Self::Decision(decided) | Self::Preapproval(decided) => (&decided.agent, &decided.run),
            Self::Outcome(reported) => (&reported.agent, &reported.run),
            Self::Run(started) => (&started.agent, &started.run),
            Self::Vote(voted) => (&voted.agent, &voted.run),
            Self::Expiry(expired) => (&expired.agent, &expired.run),
            Self::Token(identity) | Self::Delegation(identity) => {
                (&identity.name, identity.scope.as_ref().map_or("", |scope| &scope.run))
            }
            Self::Revocation(revoked) => (&revoked.name, ""),
            Self::Halt(halted) => (halted.halt.as_ref().map_or("", |halt| &halt.agent), ""),
            Self::Resume(resumed) => (&resumed.agent, ""),
            Self::Genesis(_) | Self::Policy(_) | Self::Erasure(_) | Self::Leader(_) => ("", ""),
        }
    }

    /// The event's `kind` in JSON.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Genesis(_) => "genesis",
            Self::Policy(_) => "policy",
            Self::Token(_) => "token",
            Self::Delegation(_) => "delegation",
            Self::Revocation(_) => "revocation",
            Self::Decision(_) => "decision",
            Self::Outcome(_) => "outcome",
            Self::Run(_) => "run",
            Self::Preapproval(_) => "preapproval",
            Self::Vote(_) => "vote",
            Self::Expiry(_) => "expiry",
            Self::Halt(_) => "halt",
            Self::Resume(_) => "resume",
            Self::Erasure(_) => "erasure",
            Self::Leader(_) => "leader",
        }
    }
}

impl ApprovalStatus {
    /// Whether the approval can still clear its call.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Pending | Self::Approved)
    }
}
