//! Notifying and exporting, which one node at a time does.
//!
//! Nothing fences this: while nodes cannot hear each other, two may send the same thing. The others take the
//! cursors of the one in charge, so that little is sent twice when they take over.

use std::collections::BTreeMap;
use std::sync::Arc;

use approval::Notifier;
use audit::Audit;
use export::Exports;
use feed::{Member, Role};

#[derive(Clone)]
pub struct Duties {
    pub notifiers: Arc<[Notifier]>,
    pub exports: Exports,
}

impl Duties {
    /// Does a role's duty whenever it falls to this node, until it is dropped.
    pub async fn perform(self, role: Role, audit: Audit, member: Option<Arc<Member>>) {
        let Some(member) = member else { return self.work(role, &audit).await };
        loop {
            while member.is_in_charge(role) != Some(true) {
                if let Some((node, _)) = member.other_in_charge(role) {
                    // Not in place: the runtime could shut down meanwhile, and the sleep below would then panic.
                    let this = self.clone();
                    let _ = tokio::task::spawn_blocking(move || this.keep_up_with(role, &node.cursors)).await;
                }
                tokio::time::sleep(feed::BEAT).await;
            }
            let relieved = async {
                while member.is_in_charge(role) != Some(false) {
                    member.news().await;
                }
            };
            tokio::select! {
                () = self.work(role, &audit) => return,
                () = relieved => {}
            }
        }
    }

    pub fn cursors(&self) -> BTreeMap<String, u64> {
        let notified = self.notifiers.iter().map(|notifier| (key(Role::Approval, notifier.name()), notifier.cursor()));
        notified.chain(self.exports.cursors().map(|(sink, seq)| (key(Role::Audit, sink), seq))).collect()
    }

    async fn work(&self, role: Role, audit: &Audit) {
        if role == Role::Approval {
            futures_util::future::join_all(self.notifiers.iter().map(Notifier::run)).await;
        } else {
            let audit = audit.clone();
            let checkpoint = move || {
                let audit = audit.clone();
                async move { audit.checkpoint().await }
            };
            self.exports.clone().run(checkpoint).await;
        }
    }

    /// A cursor that cannot be written now only means that more is sent twice.
    fn keep_up_with(&self, role: Role, cursors: &BTreeMap<String, u64>) {
        let theirs = |name| cursors.get(&key(role, name)).copied();
        if role == Role::Approval {
            self.notifiers
                .iter()
                .for_each(|notifier| drop(theirs(notifier.name()).map(|seq| notifier.keep_up_with(seq))));
        } else {
            self.exports
                .cursors()
                .for_each(|(sink, _)| drop(theirs(sink).map(|seq| self.exports.keep_up_with(sink, seq))));
        }
    }
}

fn key(role: Role, name: &str) -> String {
    format!("{}:{name}", role.name())
}
