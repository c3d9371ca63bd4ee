//! A different secret in every field of every request, and a search of every place that the gate writes to.

use std::cell::RefCell;
use std::io::Read;

use reqwest::Method;
use tokio_stream::StreamExt;

use super::*;

const POLICY: &str = "rules: [{ id: keep, tools: [pay], verdict: audit }]\napprovals: { max_open: 1000 }";

struct Planter {
    /// Each secret, and where it was put.
    planted: RefCell<Vec<(String, String)>>,
    answers: RefCell<String>,
}

/// The JSON pointer of each text in a value.
fn texts(value: &Value, at: &str) -> Vec<String> {
    match value {
        Value::String(_) => vec![at.to_owned()],
        Value::Array(items) => (0..).zip(items).flat_map(|(n, item)| texts(item, &format!("{at}/{n}"))).collect(),
        Value::Object(fields) => fields.iter().flat_map(|(key, field)| texts(field, &format!("{at}/{key}"))).collect(),
        _ => Vec::new(),
    }
}

impl Planter {
    /// One that has no known format.
    fn secret(&self, place: &str) -> String {
        let mut planted = self.planted.borrow_mut();
        let secret = blake3::hash(&planted.len().to_be_bytes()).to_hex()[..36].to_owned();
        planted.push((secret.clone(), place.to_owned()));
        secret
    }

    /// One in a known format, which could also be a name.
    fn token(&self, place: &str) -> String {
        let prefixes = ["ghp_", "glpat-", "xoxb-", "sk-", "sk_live_", "npm_"];
        let prefix = prefixes[self.planted.borrow().len() % prefixes.len()];
        format!("{prefix}{}", self.secret(place))
    }

    /// A name that has not been used.
    fn fresh(&self) -> String {
        format!("n{}", self.answers.borrow().len())
    }

    fn hear(&self, answer: Answer) -> Answer {
        *self.answers.borrow_mut() += &answer.body;
        answer
    }

    fn post(&self, caller: &Caller, path: &str, body: impl std::fmt::Display) -> Answer {
        self.hear(caller.post(path, body))
    }

    /// `request` gives a path and a body that work. They are then sent with a token in each text in turn, as a value
    /// of the wrong type, as a key, and in a body that is cut short.
    #[track_caller]
    fn in_each_field(&self, caller: &Caller, request: impl Fn() -> (String, Value)) {
        let (route, good) = request();
        self.post(caller, &route, &good).ok();
        for pointer in texts(&good, "") {
            let shapes: [&dyn Fn(String) -> Value; 3] =
                [&|token| json!(token), &|token| json!([token]), &|token| json!({&token: token})];
            for (number, shape) in shapes.into_iter().enumerate() {
                let (path, mut body) = request();
                *body.pointer_mut(&pointer).unwrap() = shape(self.token(&format!("{route} {pointer} {number}")));
                self.post(caller, &path, body);
            }
        }
        let (path, body) = request();
        self.post(caller, &path, with(body, json!({self.token(&format!("{route} key")): 1})));
        self.post(caller, &path, format!(r#"{{"reason":"{}"#, self.token(&format!("{route} cut short"))));
    }

    fn in_requests(&self, gate: &Gate) {
        let (admin, agent) = (gate.admin(), gate.agent("agent-1"));
        let to = |path: &str, body| (path.to_owned(), body);
        let call = |tool| {
            let declared = json!({"action": "read", "environment": "production", "data_class": "public"});
            let args = json!({"text": "a", "list": ["a"], "map": {"key": "a"}});
            let names = json!({"tool": tool, "id": self.fresh(), "run": "run-1", "idempotency_key": self.fresh()});
            with(with(names, declared), json!({"args": args, "reason": "a", "binds": {"git": "a"}}))
        };
        for tool in ["pay", "refund"] {
            self.in_each_field(&agent, || to("/v1/authorize", call(tool)));
        }
        self.in_each_field(&agent, || {
            let id = agent.authorize(json!({"tool": "pay", "run": "run-1"}))["id"].take();
            to("/v1/outcomes", json!({"id": id, "run": "run-1", "status": "failed", "result": {"text": "a"}}))
        });
        self.in_each_field(&agent, || to("/v1/runs", json!({"run": self.fresh(), "request": "a"})));
        self.in_each_field(&agent, || {
            let limit = json!({"id": "a", "tools": ["pay"], "when": "true", "sum": "1", "per": ["run"], "max": "1"});
            let limits = [with(limit, json!({"window": "1h", "exceeded": "deny"}))];
            let scope = json!({"tools": ["pay"], "when": "true", "limits": limits, "run": "run-1", "ttl": "1h"});
            to("/v1/delegations", with(scope, json!({"name": self.fresh()})))
        });
        let quoting = |place| format!("run != '{}'", self.token(place));
        let limits = [json!({"when": quoting("limit"), "per": [quoting("per")], "max": 1, "window": "1h"})];
        for scope in
            [json!({"when": quoting("when")}), json!({"limits": limits}), json!({"tools": [self.token("glob") + "*"]})]
        {
            self.post(&agent, "/v1/delegations", with(json!({"name": "child"}), scope));
        }
        self.in_each_field(&agent, || {
            let (action, resource) = (json!({"name": "tools/call", "properties": {"text": "a"}}), json!({"type": "tool", "id": "pay"}));
            let context = json!({"id": self.fresh(), "run": "run-1", "reason": "a", "binds": {"git": "a"}});
            let item = json!({"subject": {"type": "agent", "id": "agent-1"}, "action": action, "resource": resource, "context": context});
            to("/access/v1/evaluations", json!({"evaluations": [item], "options": {"evaluations_semantic": "execute_all"}}))
        });
        for vote in ["approve", "reject"] {
            self.in_each_field(&admin, || {
                let asked = agent.authorize(json!({"tool": "refund", "run": "run-1", "args": {"n": self.fresh()}}));
                let path = format!("/v1/approvals/{}/{vote}", text(&asked["approval"]["id"]));
                // An agent's vote is refused, and recorded.
                self.post(&agent, &path, json!({"comment": self.token("an agent's vote")}));
                (path, json!({"comment": "a", "fingerprint": asked["fingerprint"]}))
            });
        }
        self.in_each_field(&admin, || {
            to("/v1/approvals", json!({"agent": "agent-1", "call": call("ship"), "comment": "a", "ttl": "1m"}))
        });
        let agents = json!({"role": "agent", "class": "general", "environment": "production"});
        for fields in [agents, json!({"role": "approver", "groups": ["a"]})] {
            self.in_each_field(&admin, || to("/v1/tokens", with(json!({"name": self.fresh()}), fields.clone())));
        }
        self.in_each_field(&admin, || {
            let name = self.fresh();
            let issued = admin.post("/v1/tokens", json!({"name": name, "role": "agent"})).ok();
            to("/v1/revoke", json!({"name": name, "token_id": issued["token_id"]}))
        });
        let halted = gate.agent("agent-2");
        for (before, path) in [("/v1/resume", "/v1/halt"), ("/v1/halt", "/v1/resume")] {
            self.in_each_field(&admin, || {
                self.post(&halted, "/v1/authorize", search());
                admin.post(before, json!({"agent": "agent-2"})).ok();
                to(path, json!({"agent": "agent-2", "reason": "a"}))
            });
        }
        self.in_each_field(&admin, || to("/v1/export/rewind", json!({"sink": "plain", "from": 1})));
    }

    /// Erasing purges the stream and the files, so it comes before all else.
    fn in_erasures(&self, gate: &Gate) {
        let agent = gate.agent("agent-0");
        self.in_each_field(&gate.admin(), || {
            let run = self.fresh();
            agent.authorize(with(search(), json!({"run": run})));
            ("/v1/erasures".to_owned(), json!({"run": run, "reason": "a"}))
        });
    }

    fn in_headers_and_addresses(&self, gate: &Gate) {
        let (admin, agent) = (gate.admin(), gate.agent("agent-3"));
        for name in ["idempotency-key", "traceparent", "tracestate", "baggage", "x-request-id", "user-agent", "cookie"]
        {
            let request = agent.request(Method::POST, "/v1/authorize").header(name, self.token(name)).json(&search());
            self.hear(Answer::to(request).unwrap()).ok();
        }
        assert_eq!(self.hear(gate.caller(&self.token("authorization")).get("/v1/agents")).status, 401);
        let filters =
            ["after", "since", "kind", "agent", "run", "tool", "verdict", "rule", "fingerprint", "arg", "wait"];
        let others = ["", "approvals/", "approvals?page=", "agents?agent=", "timeline?run=", "bundle?run=", "report?"];
        for path in filters.map(|name| format!("entries?{name}=")).into_iter().chain(others.map(str::to_owned)) {
            self.hear(admin.get(&format!("/v1/{path}{}", self.token(&path))));
        }
        let client = agent.grpc();
        for args in [json!({"password": self.secret("gRPC")}).to_string(), self.token("unreadable gRPC")] {
            let call =
                proto::Call { tool: "pay".into(), args: Some(args), reason: self.token("gRPC"), ..Default::default() };
            *self.answers.borrow_mut() += &json!(block_on(client.authorize(call)).unwrap()).to_string();
        }
        let mut request = proto::HaltRequest { agent: Some(self.token("an error over gRPC")), ..Default::default() };
        request.reason = self.token("a halt over gRPC");
        let client = admin.grpc();
        *self.answers.borrow_mut() += block_on(client.evaluator().halt(request)).unwrap_err().message();
    }

    /// Secrets that are known by their field, with a copy in each other field of the call and in its result.
    fn in_secret_fields(&self, gate: &Gate) {
        let agent = gate.agent("agent-4");
        for tool in ["pay", "refund", "drop_database", "no_such_tool"] {
            for copy in ["id", "run", "reason", "action", "environment", "data_class", "idempotency_key", "tool"] {
                let [declared, item, named] =
                    ["declared", "item", "named"].map(|kind| self.secret(&format!("{kind} {tool} {copy}")));
                let args = json!({"pin": declared, "items": [{"pin": item}], "db": {"apiKey": named}, "note": [item], &named: 1});
                let call = json!({"tool": tool, "run": "run-1", "args": args, "binds": {&item: named}});
                let decision = self.post(&agent, "/v1/authorize", with(call, json!({copy: declared}))).ok();
                let result = json!({"echo": [declared, item, named], "session_token": self.secret("result")});
                self.hear(agent.report(&decision, "run-1", result));
            }
        }
    }
}

fn bodies(receiver: &Receiver, path: &str) -> Vec<u8> {
    let mut found = Vec::new();
    for request in receiver.received().iter().filter(|request| request.path.starts_with(path)) {
        match request.headers.contains_key("content-encoding") {
            true => drop(flate2::read::GzDecoder::new(&request.body[..]).read_to_end(&mut found).unwrap()),
            false => found.extend(&request.body),
        }
    }
    found
}

/// A node with every role, which sends all that it can to `receiver` and logs all that it can.
fn wired(nats: &Nats, receiver: &Receiver) -> Gate {
    let (mut gate, url) = (Gate::init_one(None), &receiver.url);
    let export = [
        json!({"name": "ocsf", "kind": "jsonl", "path": "ocsf.jsonl"}),
        json!({"name": "plain", "kind": "jsonl", "path": "plain.jsonl", "format": "plain"}),
        json!({"name": "sqlite", "kind": "sqlite", "path": "events.db"}),
        json!({"name": "splunk", "kind": "splunk", "url": url, "token": "t"}),
        json!({"name": "datadog", "kind": "datadog", "url": url, "api_key": "k"}),
        // Its name is in the metrics, and in the log once it has failed.
        json!({"name": CONTROL, "kind": "webhook", "url": format!("{url}/sink"), "secret": "s"}),
    ];
    let notify = [
        json!({"name": "slack", "kind": "slack", "url": format!("{url}/slack")}),
        json!({"name": "pager", "kind": "webhook", "url": format!("{url}/pager"), "secret": "s"}),
    ];
    let whole = |settings| with(settings, json!({"include_args": true}));
    gate.write("tollbook.yaml", json!({"export": export.map(whole), "notify": notify.map(whole)}).to_string());
    gate.write("policy.yaml", shop(POLICY));
    let mut has_failed = false;
    receiver.script(move |request| match request.path == "/sink" && !std::mem::replace(&mut has_failed, true) {
        true => Some((503, String::new())),
        false => Some((200, r#"{"text":"Success","code":0}"#.to_owned())),
    });
    gate.set_args(&["--nats", &nats.url()]);
    for (name, value) in [("TOLLBOOK_LOG", "trace"), ("OTEL_EXPORTER_OTLP_ENDPOINT", url), ("NO_PROXY", "127.0.0.1")] {
        gate.set_env(name, value);
    }
    gate.start();
    eventually("the node to lead", || (gate.caller("").get("/readyz").status == 200).then_some(()));
    gate
}

#[test]
fn a_secret_in_any_field_of_any_request_reaches_no_store_log_trace_stream_export_or_answer() {
    let (nats, receiver) = (Nats::new(), Receiver::start());
    let (_listener, mut messages) = block_on(async {
        let client = async_nats::connect(nats.url()).await.unwrap();
        let messages = client.subscribe("tollbook.>").await.unwrap();
        client.flush().await.unwrap();
        (client, messages)
    });
    let mut gate = wired(&nats, &receiver);
    let planter = Planter { planted: RefCell::default(), answers: RefCell::default() };
    planter.in_erasures(&gate);
    planter.in_requests(&gate);
    planter.in_headers_and_addresses(&gate);
    planter.in_secret_fields(&gate);

    // It comes last, so a place that has it has all that came before.
    let (admin, witness) = (gate.admin(), gate.agent("witness"));
    let control = json!({"tool": "refund", "id": CONTROL, "run": "run-1", "args": {"text": CONTROL}});
    planter.post(&witness, "/v1/authorize", control).ok();
    let mut places: Vec<(&str, Vec<u8>)> = Vec::new();
    for path in ["/sink", "/services/collector", "/api/v2/logs", "/slack", "/pager"] {
        places.push((path, eventually(path, || Some(bodies(&receiver, path)).filter(|bytes| holds(bytes, CONTROL)))));
    }
    let is_sent = || items(&admin.get("/v1/export").ok()["sinks"]).iter().all(|sink| sink["lag"] == 0);
    eventually("the sinks to catch up", || is_sent().then_some(()));
    let mut heard = Vec::new();
    block_on(async {
        while let Some(message) = messages.next().await {
            heard.extend([message.subject.as_bytes(), &message.payload].concat());
            if message.subject.contains(".events.") && holds(&message.payload, CONTROL) {
                break;
            }
        }
    });
    places.extend([("NATS's subjects", heard), ("answers", planter.answers.take().into())]);
    let exported = |format| format!("export range --include-args --format {format}");
    let commands = ["log --json", "timeline run-1", "bundle run-1", "approvals list --all --json"].map(str::to_owned);
    let commands: Vec<_> = commands.into_iter().chain(["ocsf", "plain", "csv"].map(exported)).collect();
    for command in &commands {
        places.push((command, admin.cli(&command.split(' ').collect::<Vec<_>>()).ok().output().into()));
    }
    places.push(("metrics", admin.get("/metrics").body.into()));
    places.push(("files while it runs", files_under(gate.dir())));
    gate.stop().ok();
    places.extend([
        ("logs", gate.output().into()),
        ("traces", bodies(&receiver, "/v1/traces")),
        ("files", files_under(gate.dir())),
        ("the ledger's and the index's rows", ["ledger", "index"].map(|name| rows(&gate.dir().join(name))).concat()),
        ("NATS's files", files_under(&nats.store())),
    ]);
    places.extend(
        ["ocsf.jsonl", "plain.jsonl", "events.db"].map(|name| (name, fs::read(gate.dir().join(name)).unwrap())),
    );
    let planted = planter.planted.take();
    println!("{} secrets, {} places", planted.len(), places.len());
    assert_in_none(&places, &planted);
}
