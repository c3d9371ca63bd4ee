//! Rego, in process, on regorus, which is built without a clock or a network.
//!
//! Its interpreter gives the verdict. Its virtual machine takes a rule that errors, or rules that conflict, for
//! undefined, so a deny would be skipped; we use only that machine's compiler, to find unknown functions at load.

mod negation;
mod numbers;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use proto::{Layer, Named, PolicyFile, Verdict};
use regorus::unstable::{Source, Token, TokenKind};
use regorus::utils::limits::ExecutionTimerConfig;
use regorus::{Engine, LimitError, Value};

use crate::cel::{Inputs, Variable};
use crate::inputs::Case;
use crate::json::Json;
use crate::{Code, Diagnostic, Finding, number};

/// The second is agent-tooltrust's.
const PACKAGES: [&str; 2] = ["data.tollbook", "data.tooltrust"];
/// agent-tooltrust's fifth decision. The call runs, and is flagged for review.
const OBLIGATION: &str = "allow_with_obligation";
/// The interpreter has no budget of steps, but a timer that it looks at once in so many. With no time allowed,
/// the first look ends the evaluation, whatever the load.
const STEPS: ExecutionTimerConfig =
    ExecutionTimerConfig { limit: Duration::ZERO, check_interval: NonZeroU32::MIN.saturating_add(999_999) };
/// Roughly. It is enough for 256 bits, and keeps a list of `1e4000` from filling the memory.
const MAX_DIGITS: u64 = 100;
/// The beginnings of the built-ins whose answers would differ on replay.
const FORBIDDEN: [&str; 5] = ["time.", "http.", "uuid.", "opa.", "net.lookup"];
/// regorus cannot be built without these, so a module may not name them at all, as in `with f as print`.
const PRESENT: [&str; 3] = ["rand", "rand.intn", "print"];

pub struct Rego {
    /// Whether its verdict takes the place of the posture's, and does not only tighten it.
    pub is_baseline: bool,
    pub reads_agent: bool,
    rule: String,
    text: String,
    engine: Engine,
}

impl PartialEq for Rego {
    fn eq(&self, other: &Self) -> bool {
        (self.is_baseline, &self.text) == (other.is_baseline, &other.text)
    }
}

impl Rego {
    pub fn load(modules: &[PolicyFile], is_baseline: bool) -> Result<Self, Diagnostic> {
        let (mut engine, mut as_written) = (Engine::new(), Engine::new());
        engine.set_execution_timer_config(STEPS);
        // OPA's default makes a built-in's error undefined, and so would skip the rule that denies.
        engine.set_strict_builtin_errors(true);
        let text: String = modules.iter().map(|module| module.text.as_str()).collect();
        numbers::guard(&mut engine, &text).map_err(Diagnostic::new)?;
        for module in modules {
            numbers::too_large(module).map_or(Ok(()), Err)?;
            let add = |engine: &mut Engine, is_v0, text| {
                engine.set_rego_v0(is_v0);
                engine.add_policy(module.name.clone(), text).map(|_| is_v0).map_err(|error| located(&error.to_string()))
            };
            let mut parse = |is_v0| add(&mut as_written, is_v0, module.text.clone());
            // A module may have the syntax from before OPA 1.0, without `if` and `contains`.
            let is_v0 = parse(false).or_else(|error| {
                if error.message.contains("keyword is required") { parse(true) } else { Err(error) }
            })?;
            forbidden(module).map_or(Ok(()), Err)?;
            add(&mut engine, is_v0, negation::as_in_opa(module))?;
        }
        let packages = engine.get_packages().unwrap_or_default();
        let package = PACKAGES.iter().find(|package| packages.iter().any(|found| found == *package));
        let package = package.ok_or_else(|| {
            Diagnostic::new("no module is `package tollbook` or `package tooltrust`")
                .help("one of them must define `decision`")
        })?;
        let rule = format!("{package}.decision");
        let policy =
            engine.compile_with_entrypoint(&rule.as_str().into()).map_err(|error| match format!("{error:#}") {
                message if message.contains("not a valid rule path") => {
                    Diagnostic::new(format!("no module defines `{rule}`"))
                }
                message => located(&message),
            })?;
        // Its other errors are about what only the machine lacks, such as `walk` and `with`.
        let compiled = regorus::languages::rego::compiler::Compiler::compile_from_policy(&policy, &[&rule]);
        if let Some(error) = compiled.err().filter(|error| error.error.to_string().starts_with("Unknown function")) {
            return Err(located(&error.to_string()));
        }
        Ok(Self { is_baseline, reads_agent: text.contains("agent_id"), rule, text, engine })
    }

    /// Whether a module may read a field of this name.
    pub fn mentions(&self, name: &str) -> bool {
        self.text.contains(&format!(".{name}")) || self.text.contains(&format!("\"{name}\""))
    }

    pub fn judge(&self, case: &Case<'_>) -> Finding {
        self.decide(case).unwrap_or_else(|problem| {
            Finding::deny(Layer::Policy, Code::RuleError, format!("Rego's `{}` failed: {problem}.", self.rule))
                .of_rule("rego")
        })
    }

    fn decide(&self, case: &Case<'_>) -> Result<Finding, &'static str> {
        let (mut engine, mut is_exact) = (self.engine.clone(), true);
        engine.set_input(input(case, &mut is_exact));
        if !is_exact && self.mentions("args") {
            return Err("a number in the arguments has more digits than Rego keeps");
        }
        // The engine's own messages quote values.
        let decision = engine.eval_rule(self.rule.clone()).map_err(|error| match error.downcast_ref() {
            Some(LimitError::TimeLimitExceeded { .. }) => "it needs more steps than one call is given",
            _ => "a built-in was given something that it cannot take, or rules conflict",
        })?;
        if decision == Value::Undefined {
            return Err("it is undefined for this call; give it a `default`");
        }
        let text = |name: &str| Some(decision.as_object().ok()?.get(&name.into())?.as_string().ok()?.to_string());
        let verdict = text("decision")
            .and_then(|name| if name == OBLIGATION { Some(Verdict::Audit) } else { Verdict::parse(&name).ok() })
            .ok_or("its `decision` is not allow, audit, escalate or deny")?;
        let clean = |text: String| proto::text::shorten(&case.judge.key.scrub(&text), 500);
        let explanation = text("explanation").map_or_else(|| format!("Rego's verdict is {verdict}."), clean);
        Ok(Finding::new(Layer::Policy, verdict, Code::Rego, explanation)
            .of_rule(&text("reason_code").map_or_else(|| "rego".to_owned(), |code| format!("rego:{}", clean(code)))))
    }
}

fn input(case: &Case<'_>, is_exact: &mut bool) -> Value {
    use Variable::{Action, Agent, AgentClass, Binds, Category, DataClass, Environment, Run, Tool};
    let fields = [
        ("tool", Tool),
        ("tool_category", Category),
        ("action", Action),
        ("action_class", Action),
        ("environment", Environment),
        ("data_class", DataClass),
        ("agent_id", Agent),
        ("agent_class", AgentClass),
        ("run", Run),
        ("binds", Binds),
    ];
    let mut read = |variable| {
        case.variable(variable).and_then(|value| value.into_json()).map_or(Value::Null, |json| convert(&json, is_exact))
    };
    let mut input: BTreeMap<Value, Value> =
        fields.into_iter().map(|(name, variable)| (name.into(), read(variable))).collect();
    input.insert("args".into(), convert(case.call.args, is_exact));
    // As in agent-tooltrust, `action` is the caller's own word for it, such as `deploy`.
    let means_it = |said: &&str| {
        case.judge.policy.scoring.scale(crate::scoring::Axis::Action).find(said) == case.view.get(1).copied().flatten()
    };
    input.extend(
        case.judge
            .proposal
            .call
            .action
            .as_deref()
            .filter(means_it)
            .map(|said| ("action".into(), said.trim().to_ascii_lowercase().into())),
    );
    input.into()
}

/// A number that would be rounded, and so might slip under a bound, becomes text and clears `is_exact`.
fn convert(json: &Json, is_exact: &mut bool) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => (*flag).into(),
        Json::Number(number) => exactly(number.as_str()).unwrap_or_else(|| {
            *is_exact = false;
            number.as_str().into()
        }),
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => items.iter().map(|item| convert(item, is_exact)).collect::<Vec<_>>().into(),
        Json::Object(fields) => {
            let fields = fields.iter().map(|(key, value)| (key.as_str().into(), convert(value, is_exact)));
            fields.collect::<BTreeMap<_, _>>().into()
        }
    }
}

/// regorus keeps whole numbers exactly, and fractions as doubles.
fn exactly(text: &str) -> Option<Value> {
    let plain = number::show(&number::parse(text).filter(|number| number::length(number) <= MAX_DIGITS)?);
    let survives = !plain.contains('.') || plain.parse::<f64>().is_ok_and(|double| double.to_string() == plain);
    survives.then(|| Value::from_numeric_string(&plain).ok())?
}

/// The first use of a built-in that a decision may not have.
fn forbidden(module: &PolicyFile) -> Option<Diagnostic> {
    let source = Source::from_contents(module.name.clone(), module.text.clone()).ok()?;
    // The dotted name that is being read, and where it began.
    let (mut name, mut start) = (String::new(), (0, 0));
    for Token(kind, span) in negation::tokens(&source) {
        let is_called = span.text() == "(" && FORBIDDEN.iter().any(|start| name.starts_with(start));
        if is_called || (PRESENT.contains(&name.as_str()) && span.text() != ".") {
            let error = Diagnostic::new(format!("a module uses `{name}`"));
            let error = error.help("a decision has no clock, network, randomness or output");
            return Some(Diagnostic { file: module.name.clone(), line: start.0, column: start.1, ..error });
        } else if span.text() != "." && !(kind == TokenKind::Ident && name.ends_with('.')) {
            (name, start) = (String::new(), (span.line as usize, span.col as usize));
        }
        if kind == TokenKind::Ident || span.text() == "." {
            name += span.text();
        }
    }
    None
}

/// regorus puts the place into its message, as `--> file:line:column`, above a drawing of the line.
fn located(message: &str) -> Diagnostic {
    let problem = message.lines().find_map(|line| line.trim().strip_prefix("error: ")).unwrap_or(message.trim());
    let mut error = Diagnostic::new(format!("this is not valid Rego: {problem}"));
    let mut place =
        message.lines().find_map(|line| line.trim().strip_prefix("--> ")).unwrap_or_default().rsplitn(3, ':');
    if let (Some(Ok(column)), Some(Ok(line)), Some(file)) =
        (place.next().map(str::parse), place.next().map(str::parse), place.next())
    {
        (error.file, error.line, error.column) = (file.to_owned(), line, column);
    }
    error
}
