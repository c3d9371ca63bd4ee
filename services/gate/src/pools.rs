//! What limits have been charged.
//!
//! A pool keeps its running total at each time that it was charged. What was used in a window is then the
//! total now less the total when the window began: one seek, however many calls the window holds.

use policies::number::{self, Decimal};
use policies::{Claim, Code, Finding, Policy};
use proto::{Charge, Layer};

use crate::{Context, State, StateMut, tables};

impl Context<'_> {
    /// A finding if the claim does not fit its limit.
    pub(crate) fn exceeded(&self, claim: &Claim) -> Option<Finding> {
        let (limit, charge) = (&claim.limit, &claim.charge);
        let fits = |used: &Decimal| used + &claim.amount <= limit.max;
        // All that was ever charged often fits, and that takes no seek. So does a window that is a little longer, whose
        // start stands still for a while, so that the state can remember it.
        let grain = charge.window / 8 + 1;
        let longer = charge.window.saturating_add(self.now.saturating_sub(charge.window).rem_euclid(grain));
        let mut amounts = [0, longer, charge.window].into_iter().map(|it| used(self.state, &charge.pool, it, self.now));
        let used = amounts.try_fold(Decimal::default(), |_, used| Some(used).filter(|used| !fits(used)))?;
        let span = limit
            .window
            .map_or_else(|| "this run".to_owned(), |window| format!("the last {}", proto::time::show_duration(window)));
        let explanation = format!(
            "Limit `{}` allows {}; {} was used in {span}, and this call needs {}. {}",
            limit.id,
            charge.max,
            number::show(&used),
            charge.amount,
            limit.reason
        );
        let finding =
            Finding::new(Layer::Limit, limit.exceeded, Code::LimitExceeded, explanation.trim_end().to_owned())
                .of_rule(&limit.id);
        Some(Finding { terms: limit.terms.clone(), binding: claim.binding, ..finding })
    }
}

/// What a pool was charged in the window that ends now, or ever if `window` is 0. A charge leaves the
/// window at the very moment that it is `window` old.
pub fn used(state: &dyn State, pool: &[u8], window: i64, now: i64) -> Decimal {
    let Some(row) = tables::pool(pool).get(state) else { return Decimal::default() };
    let start = || tables::totals(pool).time(now.saturating_sub(window).saturating_add(1));
    let before = (window != 0).then(|| tables::totals(pool).last_before(state, &start())).flatten();
    read(state, &row.total) - read(state, &before.unwrap_or_default()).max(read(state, &row.floor))
}

pub fn charge(state: &mut dyn StateMut, pool: &[u8], amount: &str, now: i64) {
    let slot = tables::pool(pool);
    let mut row = slot.get(state).unwrap_or_default();
    row.total = add(state, &row.total, amount);
    slot.put(state, &row);
    tables::totals(pool).time(now).put(state, &row.total);
}

/// Charges a cleared call's pools, and adds it to its agent's spending.
pub fn charge_all(state: &mut dyn StateMut, agent: &str, charges: &[Charge], now: i64) {
    if charges.is_empty() {
        return;
    }
    let slot = tables::spending(agent);
    let mut spending = slot.get(state).unwrap_or_default();
    for Charge { limit, pool, amount, .. } in charges {
        charge(state, pool, amount, now);
        let total = spending.totals.entry(limit.clone()).or_default();
        *total = add(state, total, amount);
    }
    slot.put(state, &spending);
}

/// A limit with spending that `next` replaces by one that starts from nothing. One that is only removed
/// keeps its spending, for the day that it comes back.
pub fn discarded<'a>(state: &dyn State, current: &'a Policy, next: &Policy) -> Option<&'a str> {
    let lacks = |policy: &Policy, shape| policy.limits.iter().all(|limit| limit.shape != shape);
    next.limits.iter().find(|limit| lacks(current, limit.shape))?;
    let spending = tables::spending("").all(state);
    let mut gone = current.limits.iter().filter(|limit| lacks(next, limit.shape)).map(|limit| limit.id.as_str());
    gone.find(|id| spending.iter().any(|row| row.totals.contains_key(*id)))
}

pub fn add(state: &dyn State, a: &str, b: &str) -> String {
    number::show(&(read(state, a) + read(state, b)))
}

pub fn read(state: &dyn State, text: &str) -> Decimal {
    number::stored(text).unwrap_or_else(|| {
        state.fail("a total in the state is not a number".to_owned());
        Decimal::default()
    })
}
