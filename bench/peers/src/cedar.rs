//! Cedar, from a call's text to its verdict. Whatever does not depend on the call is built beforehand.

use std::collections::HashMap;

use anyhow::{Context as _, Result, bail};
use cedar_policy::{
    ActionConstraint, Authorizer, Context, Decision, Entities, EntityUid, PolicySet, Request, RestrictedExpression,
};
use serde::Deserialize;
use serde_json::Value;

use crate::timing::Job;
use crate::{Call, verdict};

#[derive(Deserialize)]
pub struct Setup {
    /// Each names one action, which is a tool.
    policies: String,
    /// Whether a call meets only the policies of its own action.
    sliced: bool,
}

pub fn time(job: &Job<Setup>) -> Result<()> {
    let whole: PolicySet = job.setup.policies.parse()?;
    let actions = by_action(&whole)?;
    let (agent, gate): (EntityUid, EntityUid) = (r#"Agent::"agent""#.parse()?, r#"Gate::"gate""#.parse()?);
    let (authorizer, entities) = (Authorizer::new(), Entities::empty());
    job.time(|text| {
        let call: Call = serde_json::from_str(text)?;
        let (action, slice) = actions.get(call.tool).context("no policy names the tool")?;
        // `Context::from_json_str` is the slower way, and so is a request that is checked against a schema.
        let args = call.args.into_iter().map(|(name, value)| Ok((name.to_owned(), literal(value)?)));
        let context = Context::from_pairs(args.collect::<Result<Vec<_>>>()?)?;
        let request = Request::new(agent.clone(), action.clone(), gate.clone(), context, None)?;
        let policies = if job.setup.sliced { slice } else { &whole };
        Ok(verdict(authorizer.is_authorized(&request, policies, &entities).decision() == Decision::Allow))
    })
}

fn by_action(whole: &PolicySet) -> Result<HashMap<String, (EntityUid, PolicySet)>> {
    let mut actions = HashMap::new();
    for policy in whole.policies() {
        let ActionConstraint::Eq(action) = policy.action_constraint() else {
            bail!("{} does not name one action", policy.id());
        };
        let (_, slice) = actions.entry(action.id().unescaped().to_owned()).or_insert((action, PolicySet::new()));
        slice.add(policy.clone())?;
    }
    Ok(actions)
}

fn literal(value: Value) -> Result<RestrictedExpression> {
    Ok(match value {
        Value::String(text) => RestrictedExpression::new_string(text),
        other => RestrictedExpression::new_long(other.as_i64().context("an argument is no string or integer")?),
    })
}
