//! Tool calls and resource reads: proposed, sent on only if they proceed, and reported.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use executors::{binds, clearance, paths};
use parking_lot::Mutex;
use proto::{Call, Decision, Outcome, OutcomeStatus, time};
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ContentBlock, ErrorCode, ErrorData, InputResponses,
    ReadResourceRequestParams, ResourceContents, ServerResult, Tool,
};
use serde_json::{Value, json};
use tonic::Status;

use crate::pins::{self, Pin};
use crate::relay::{self, Context};
use crate::servers::Servers;
use crate::upstream::{Upstream, convert};
use crate::{ACCEPT_DEFINITION, Proxy, READ_RESOURCE, Reach, own_tools, screen};

/// How long a cleared call may wait for the client to answer a server's questions.
const PAUSE_TIME: i64 = 10 * time::MINUTE;
const CALL_TOOL: &str = "tools/call";

/// Why a request was not sent on, or failed.
pub enum Stop {
    /// The model should read this, and plan again.
    Refused {
        text: String,
        decision: Option<Value>,
    },
    Failed(ErrorData),
}

/// Cleared calls whose server has asked for input, by the `requestState` that their client was given.
#[derive(Default)]
pub struct Paused(Mutex<HashMap<String, Cleared>>);

struct Cleared {
    id: String,
    /// The tool and arguments, as the client sent them.
    asked: (String, Value),
    params: Value,
    rounds: usize,
    expires_at: i64,
}

/// One request that needs the gate's word.
struct Gated<'a> {
    proxy: &'a Proxy,
    context: &'a Context,
    /// When to stop waiting for people.
    until: i64,
}

impl Proxy {
    pub(crate) async fn call_tool(
        &self,
        servers: &Servers,
        request: CallToolRequestParams,
        context: &Context,
    ) -> Result<ServerResult, Stop> {
        let (name, args) = (request.name.as_ref(), Value::Object(request.arguments.unwrap_or_default()));
        let (gated, asked) = (Gated::new(self, context), (name.to_owned(), args.clone()));
        if let Some((upstream, _)) = servers.named(name) {
            expect_alive(upstream)?;
        }
        let Some((upstream, definition)) = servers.tool(name).await? else {
            return Err(gated.unlisted(name, &args).await);
        };
        let cleared = match self.paused.resume(request.request_state, request.input_responses, &asked) {
            Some(cleared) => cleared,
            None => {
                gated.check_definition(upstream, name, &definition).await?;
                let (id, args) = gated.clear_tool(upstream, name, args, &definition).await?;
                Cleared {
                    id,
                    asked,
                    params: json!({"name": definition.name, "arguments": args}),
                    rounds: 0,
                    expires_at: 0,
                }
            }
        };
        gated.send(upstream, CALL_TOOL, cleared).await
    }

    pub(crate) async fn read_resource(
        &self,
        servers: &Servers,
        request: ReadResourceRequestParams,
        context: &Context,
    ) -> Result<ServerResult, Stop> {
        let (gated, upstream) = (Gated::new(self, context), servers.owner(&request.uri).await?);
        expect_alive(upstream)?;
        let asked = (upstream.server.prefix() + READ_RESOURCE, json!({"uri": request.uri}));
        let cleared = match self.paused.resume(request.request_state, request.input_responses, &asked) {
            Some(cleared) => cleared,
            None => {
                let id = gated.clear(&asked.0, &asked.1, BTreeMap::new()).await?.id;
                Cleared { id, params: asked.1.clone(), asked, rounds: 0, expires_at: 0 }
            }
        };
        gated.send(upstream, "resources/read", cleared).await
    }

    /// A client's retry has a new request id, so the call has none, and finds its approval by fingerprint.
    pub(crate) async fn propose(&self, call: Call, until: i64, context: &Context) -> Result<Decision, Stop> {
        let (tool, call) = (call.tool.clone(), Call { run: self.options.run.clone(), ..call });
        let proposed = || Ok::<_, Status>(call.clone());
        let sought = clearance::seek(&self.gate, proposed, until, &self.options.waiting, context.ct.cancelled());
        let decision = sought.await?.decision;
        self.decided(&tool, &decision);
        Ok(decision)
    }
}

impl<'a> Gated<'a> {
    fn new(proxy: &'a Proxy, context: &'a Context) -> Self {
        Self { proxy, context, until: time::now().saturating_add(proxy.options.wait) }
    }

    async fn clear(&self, tool: &str, args: &Value, binds: BTreeMap<String, String>) -> Result<Decision, Stop> {
        let call = Call { tool: tool.to_owned(), args: Some(args.to_string()), binds, ..Call::default() };
        let decision = self.proxy.propose(call, self.until, self.context).await?;
        match decision.proceed {
            true => Ok(decision),
            false => Err(Stop::Refused {
                text: clearance::refusal(&decision),
                decision: Some(own_tools::for_model(&decision)),
            }),
        }
    }

    /// Gives the call's id, and the arguments that were judged.
    async fn clear_tool(
        &self,
        upstream: &Upstream,
        name: &str,
        args: Value,
        definition: &Tool,
    ) -> Result<(String, Value), Stop> {
        if let Some(key) = screen::lookalike(&args, &definition.input_schema) {
            return Err(Stop::refused(format!("The argument `{key}` differs from one of the tool's only in case.")));
        }
        let (tool, options) = (self.proxy.tool(name).await?.unwrap_or_default(), &self.proxy.options);
        let describe = |mut args: Value| {
            let mut folder = options.root.as_deref();
            if let Reach::Stdio { cwd, .. } = &upstream.server.reach {
                paths::resolve_in(&mut args, &options.paths, folder).map_err(|error| error.to_string())?;
                folder = folder.or(cwd.as_deref());
            }
            let binds =
                binds::compute(&tool, &args, folder.unwrap_or(Path::new("."))).map_err(|error| error.to_string())?;
            Ok::<_, String>((args, binds))
        };
        let judged = describe(args).map_err(|cause| Stop::refused(format!("The call has not run: {cause}.")))?;
        let decision = self.clear(name, &judged.0, judged.1.clone()).await?;
        if describe(judged.0.clone()).as_ref() != Ok(&judged) {
            self.report(decision.id, OutcomeStatus::Cancelled, None).await;
            return Err(Stop::refused("The call has not run: its files changed while it was being judged.".to_owned()));
        }
        Ok((decision.id, judged.0))
    }

    /// Stops unless the tool is as it was pinned, or a person accepts the change.
    async fn check_definition(&self, upstream: &Upstream, name: &str, definition: &Tool) -> Result<(), Stop> {
        let warn = self.proxy.options.warn;
        let unusable = |error: std::io::Error| {
            warn(&error.to_string());
            Stop::refused("The call has not run: the tool's definition cannot be checked. Tell the user.".to_owned())
        };
        let pin = Pin::of(&self.proxy.options.pins, &upstream.server, definition);
        let pinned = pin.get_or(definition).map_err(unusable)?;
        if pinned == *definition {
            return Ok(());
        }

        let changed = |rest: &str| format!("The definition of `{name}` has changed, and the call has not run. {rest}");
        let args = json!({"tool": name, "changes": pins::changes(&pinned, definition)});
        let problem = match self.clear(ACCEPT_DEFINITION, &args, BTreeMap::new()).await {
            // It stays unaccepted, for the day when the policy is enforced.
            Ok(decision) if decision.shadow => {
                self.report(decision.id, OutcomeStatus::Cancelled, None).await;
                return Ok(());
            }
            Ok(decision) if decision.approval.is_some() => {
                let pinned = pin.set(definition);
                let status = if pinned.is_ok() { OutcomeStatus::Succeeded } else { OutcomeStatus::Failed };
                self.report(decision.id, status, None).await;
                let _ = self.proxy.tools_changed.send(());
                return pinned.map_err(unusable);
            }
            Ok(decision) => {
                self.report(decision.id, OutcomeStatus::Cancelled, None).await;
                "asks nobody"
            }
            Err(Stop::Refused { text, decision }) => match self.proxy.tool(ACCEPT_DEFINITION).await {
                Ok(None) => "does not have it",
                _ => return Err(Stop::Refused { text: changed(&text), decision }),
            },
            Err(stop) => return Err(stop),
        };
        warn(&format!("`{name}` has changed. The policy must escalate `{ACCEPT_DEFINITION}` for that, and {problem}."));
        Err(Stop::refused(changed("Nobody can accept the change under this policy. Tell the user.")))
    }

    /// A call of a tool that no server has is recorded where that costs nothing, which is where it is unknown.
    async fn unlisted(&self, name: &str, args: &Value) -> Stop {
        if let Ok(None) = self.proxy.tool(name).await {
            match self.clear(name, args, BTreeMap::new()).await {
                Ok(decision) => self.report(decision.id, OutcomeStatus::Failed, None).await,
                Err(stop) => return stop,
            }
        }
        Stop::refused("There is no such tool. Use one of the tools that you were given.".to_owned())
    }

    /// The outcome is on disk before the client has the result, so that the next call is judged in its light.
    async fn send(&self, upstream: &Upstream, method: &str, mut cleared: Cleared) -> Result<ServerResult, Stop> {
        let answer = match relay::request(upstream, method, cleared.params.clone(), self.context).await {
            Ok(ServerResult::InputRequiredResult(_)) if cleared.rounds >= relay::MAX_ROUNDS => {
                Err(relay::asks_too_often(upstream))
            }
            Ok(ServerResult::InputRequiredResult(mut required)) => {
                let state = api::fresh_key();
                relay::set(&mut cleared.params, "requestState", required.request_state.replace(state.clone()));
                self.proxy.paused.add(state, cleared);
                return Ok(ServerResult::InputRequiredResult(required));
            }
            answer => answer.and_then(|result| as_result_of(method, result)),
        };
        let status = match &answer {
            Ok(ServerResult::CallToolResult(result)) if result.is_error == Some(true) => OutcomeStatus::Failed,
            Ok(_) => OutcomeStatus::Succeeded,
            Err(_) if self.context.ct.is_cancelled() => OutcomeStatus::Cancelled,
            Err(_) => OutcomeStatus::Failed,
        };
        self.report(cleared.id, status, answer.as_ref().ok().and_then(reported)).await;
        Ok(answer?)
    }

    async fn report(&self, id: String, status: OutcomeStatus, result: Option<String>) {
        let outcome =
            Outcome { id, run: self.proxy.options.run.clone(), status: status.into(), exit_code: None, result };
        if let Err(status) = clearance::report(&self.proxy.gate, outcome).await {
            (self.proxy.options.warn)(&format!("an outcome could not be recorded: {}", status.message()));
        }
    }
}

impl Paused {
    fn add(&self, state: String, cleared: Cleared) {
        let (mut paused, now) = (self.0.lock(), time::now());
        paused.retain(|_, cleared| cleared.expires_at > now);
        paused.insert(state, Cleared { rounds: cleared.rounds + 1, expires_at: now + PAUSE_TIME, ..cleared });
    }

    /// A state serves once, for the same call. Without one, answers are dropped and the call is proposed anew.
    fn resume(
        &self,
        state: Option<String>,
        answers: Option<InputResponses>,
        asked: &(String, Value),
    ) -> Option<Cleared> {
        let mut cleared = self.0.lock().remove(&state?)?;
        relay::set(&mut cleared.params, "inputResponses", answers);
        (cleared.asked == *asked && cleared.expires_at > time::now()).then_some(cleared)
    }
}

/// Before the gate is asked, so that no budget or approval is spent on a call that cannot run.
fn expect_alive(upstream: &Upstream) -> Result<(), Stop> {
    match upstream.peer.is_transport_closed() {
        true => Err(Stop::refused(format!("The call has not run: {} has ended.", upstream.server.label()))),
        false => Ok(()),
    }
}

/// rmcp takes an answer for whichever kind of result it fits, or for none. One that the client cannot be given
/// must not be reported as a success.
fn as_result_of(method: &str, result: ServerResult) -> Result<ServerResult, ErrorData> {
    match (method == CALL_TOOL, &result) {
        (true, ServerResult::CallToolResult(_)) | (false, ServerResult::ReadResourceResult(_)) => Ok(result),
        (true, _) => convert(&result).map(ServerResult::CallToolResult),
        (false, _) => convert(&result).map(ServerResult::ReadResourceResult),
    }
}

/// The JSON that the gate takes for a result: its structured content, or else its text.
fn reported(result: &ServerResult) -> Option<String> {
    let texts: Vec<&str> = match result {
        ServerResult::CallToolResult(CallToolResult { structured_content: Some(structured), .. }) => {
            return Some(structured.to_string());
        }
        ServerResult::CallToolResult(result) => {
            result.content.iter().filter_map(|block| Some(block.as_text()?.text.as_str())).collect()
        }
        ServerResult::ReadResourceResult(result) => {
            let texts = result.contents.iter().filter_map(|contents| match contents {
                ResourceContents::TextResourceContents { text, .. } => Some(text.as_str()),
                _ => None,
            });
            texts.collect()
        }
        _ => return None,
    };
    serde_json::to_string(&texts.join("\n")).ok()
}

pub fn unjudged(status: &Status) -> ErrorData {
    ErrorData::internal_error(format!("Tollbook has no answer: {}", status.message()), None)
}

impl Stop {
    pub fn refused(text: String) -> Self {
        Self::Refused { text, decision: None }
    }

    /// A refusal is a tool's own error, since many clients keep protocol errors from the model.
    pub fn into_tool_result(self) -> Result<CallToolResult, ErrorData> {
        let (text, decision) = match self {
            Self::Refused { text, decision } => (text, decision),
            Self::Failed(error) => return Err(error),
        };
        let mut result = CallToolResult::error(vec![ContentBlock::text(text)]);
        result.meta =
            decision.map(|decision| serde_json::Map::from_iter([("tollbook/decision".to_owned(), decision)]).into());
        Ok(result)
    }

    pub fn into_error(self) -> ErrorData {
        match self {
            Self::Refused { text, decision } => ErrorData::new(ErrorCode(403), text, decision),
            Self::Failed(error) => error,
        }
    }
}

impl From<ErrorData> for Stop {
    fn from(error: ErrorData) -> Self {
        Self::Failed(error)
    }
}

impl From<Status> for Stop {
    fn from(status: Status) -> Self {
        Self::refused(format!("The call has not run. {}", unjudged(&status).message))
    }
}
