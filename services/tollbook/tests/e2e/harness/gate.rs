//! A gate in a temporary folder, on a free loopback port.
//!
//! Where `TOLLBOOK_TEST_CLUSTER` is set, it is a nats-server with an evaluator, an approval and an audit process.
//! Callers then reach the evaluator, and `dir` is the audit node's, where the others find their settings too.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::caller::{Caller, Link};
use super::process::Process;
use super::{Nats, Ran, eventually, run, text, tollbook};

/// What the nodes of a cluster do not share.
const OWN_FILES: [&str; 5] = ["ledger", "cursors", "index", "node.name", "checkpoint.pub"];

/// Its servers are killed, and its folder removed, when it is dropped.
pub struct Gate {
    dir: PathBuf,
    link: Link,
    admin_token: String,
    /// Callers reach the first.
    processes: Vec<Process>,
    /// Only for a gate that is a whole cluster.
    nats: Option<Nats>,
    env: Vec<(String, String)>,
    _temporary: TempDir,
}

impl Gate {
    /// A folder fresh from `init` that is not served yet: `write` to it, then `start`.
    pub fn init() -> Self {
        let mut gate = Self::init_one(None);
        if std::env::var_os("TOLLBOOK_TEST_CLUSTER").is_some_and(|value| !value.is_empty()) {
            let nats = Nats::new();
            let dirs = [gate.dir.with_file_name("evaluator"), gate.dir.with_file_name("approval"), gate.dir.clone()];
            let process = |(role, dir): (&str, PathBuf)| {
                fs::create_dir_all(&dir).unwrap();
                let mut process = Process::new(dir);
                process.args = ["--nats", &nats.url(), "--role", role].map(str::to_owned).into();
                process
            };
            gate.processes = ["evaluator", "approval", "audit"].into_iter().zip(dirs).map(process).collect();
            gate.nats = Some(nats);
        }
        gate
    }

    /// As `init`, but always for one process. With `keys_from` it is another node of that gate's cluster.
    pub fn init_one(keys_from: Option<&Self>) -> Self {
        let temporary = TempDir::new().unwrap();
        let dir = temporary.path().join("gate");
        let keys = keys_from.iter().flat_map(|other| [Path::new("--keys-from"), other.dir()]);
        run(tollbook(&["init", "--dir"]).arg(&dir).args(keys)).ok();
        let admin_token = fs::read_to_string(dir.join("admin.token")).unwrap().trim().to_owned();
        let (link, processes) = (Link::default(), vec![Process::new(dir.clone())]);
        Self { dir, link, admin_token, processes, nats: None, env: Vec::new(), _temporary: temporary }
    }

    /// Serves the policy that `init` writes.
    pub fn new() -> Self {
        let mut gate = Self::init();
        gate.start();
        gate
    }

    #[track_caller]
    pub fn with_policy(policy: &str) -> Self {
        Self::with_files(&[("policy.yaml", policy)])
    }

    /// Serves a folder that has these files, such as `policy.yaml` and `tollbook.yaml`.
    #[track_caller]
    pub fn with_files(files: &[(&str, &str)]) -> Self {
        let mut gate = Self::init();
        files.iter().for_each(|(name, text)| drop(gate.write(name, text)));
        gate.start();
        gate
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn url(&self) -> String {
        self.link.url()
    }

    /// Writes a file in the gate's folder, and gives its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.dir.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        self.share_files();
        path.to_str().unwrap().to_owned()
    }

    fn share_files(&self) {
        let names = fs::read_dir(&self.dir).unwrap().map(|entry| entry.unwrap().file_name());
        for name in names.filter(|name| OWN_FILES.iter().all(|own| name != own)) {
            let links = self.processes.iter().map(|process| process.dir.join(&name));
            links
                .filter(|link| !link.is_symlink() && !link.exists())
                .for_each(|link| drop(std::os::unix::fs::symlink(self.dir.join(&name), link)));
        }
    }

    /// Sets arguments to `serve` for the servers that start from now on.
    pub fn set_args(&mut self, args: &[&str]) {
        self.processes[0].args = args.iter().map(|arg| (*arg).to_owned()).collect();
    }

    /// Sets a variable for the servers that start from now on.
    pub fn set_env(&mut self, name: &str, value: &str) {
        self.env.push((name.to_owned(), value.to_owned()));
    }

    /// Makes callers trust this certificate authority (PEM), from the next start.
    pub fn trust(&self, ca: &str) {
        self.link.trust(self.write("ca.pem", ca).into());
    }

    #[track_caller]
    pub fn start(&mut self) {
        if let Err(ran) = self.try_start(&[]) {
            panic!("the gate did not start:\n{}", ran.output());
        }
    }

    /// Starts with further arguments to `serve`. The error is a server that refused to.
    pub fn try_start(&mut self, args: &[&str]) -> Result<(), Ran> {
        self.try_start_as(|| tollbook(&["serve"]), args)
    }

    /// As `try_start`, with a command that stands for `tollbook serve`.
    pub fn try_start_as(&mut self, serve: impl Fn() -> Command, args: &[&str]) -> Result<(), Ran> {
        self.share_files();
        let serve = || {
            let mut command = serve();
            command.args(args).envs(self.env.clone());
            command
        };
        if let Err(ran) = self.processes.iter_mut().try_for_each(|process| process.start(&serve)) {
            self.processes.iter_mut().for_each(|process| process.server = None);
            return Err(ran);
        }
        if self.nats.is_some() {
            self.wait_for_cluster();
        }
        self.link.point_at(&self.processes[0].url);
        Ok(())
    }

    /// Returns once every node is ready, and the evaluator hears the others.
    fn wait_for_cluster(&self) {
        let link = Link::default();
        let status = |process: &Process, path| {
            link.point_at(&process.url);
            Caller::new(link.clone(), "").get(path).status
        };
        for process in &self.processes {
            eventually("a node to be ready", || (status(process, "/readyz") == 200).then_some(()));
        }
        for path in ["/v1/approvals", "/v1/entries"] {
            eventually("a node to be heard", || (status(&self.processes[0], path) == 401).then_some(()));
        }
    }

    /// Asks the server to stop, and waits until it has.
    pub fn stop(&mut self) -> Ran {
        self.end(Signal::TERM)
    }

    pub fn kill(&mut self) {
        self.end(Signal::KILL);
    }

    /// Kills the server and starts another. Callers follow it.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        self.start();
    }

    /// In a cluster it gives the evaluator's end, unless another node's was worse.
    pub fn end(&mut self, signal: Signal) -> Ran {
        let first = self.processes[0].end(signal);
        // A node catches up before it answers, so the others' folders then have all that was acknowledged.
        for process in &self.processes[1..] {
            let link = Link::default();
            link.point_at(&process.url);
            let path = if process.dir == self.dir { "/v1/entries" } else { "/v1/approvals" };
            Caller::new(link, "").get(path);
        }
        let others: Vec<_> = self.processes[1..].iter_mut().map(|process| process.end(signal)).collect();
        others.into_iter().find(|other| other.code != first.code).unwrap_or(first)
    }

    /// Sends a signal that does not end it, such as `STOP`.
    pub fn signal(&mut self, signal: Signal) {
        self.processes.iter_mut().for_each(|process| process.signal(signal));
    }

    /// The most memory that its first server has had.
    pub fn peak_mib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.processes[0].server.as_ref().unwrap().id()));
        let kib = status.unwrap().split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next()?.parse().ok());
        kib.map(|kib: u64| kib / 1024).unwrap()
    }

    /// All that its servers have printed so far.
    pub fn output(&self) -> String {
        self.processes.iter().map(Process::output).collect()
    }

    /// An empty token makes a caller that sends none.
    pub fn caller(&self, token: &str) -> Caller {
        Caller::new(self.link.clone(), token)
    }

    pub fn admin(&self) -> Caller {
        self.caller(&self.admin_token)
    }

    /// Issues a token for this body of `POST /v1/tokens`.
    #[track_caller]
    pub fn issue(&self, request: Value) -> Caller {
        self.caller(text(&self.admin().post("/v1/tokens", request).ok()["token"]))
    }

    #[track_caller]
    pub fn token(&self, name: &str, role: &str) -> Caller {
        self.issue(json!({"name": name, "role": role}))
    }

    #[track_caller]
    pub fn agent(&self, name: &str) -> Caller {
        self.token(name, "agent")
    }

    #[track_caller]
    pub fn approver(&self, name: &str, groups: &[&str]) -> Caller {
        self.issue(json!({"name": name, "role": "approver", "groups": groups}))
    }

    /// Runs `tollbook policy apply` on this text.
    pub fn apply(&self, policy: &str) -> Ran {
        self.admin().cli(&["policy", "apply", &self.write("next-policy.yaml", policy)])
    }

    /// The whole ledger, as `tollbook log --json` prints it.
    #[track_caller]
    pub fn log(&self) -> Vec<Value> {
        self.admin().cli(&["log", "--json"]).ok().lines()
    }

    /// The entries of one kind, such as `decision` or `vote`.
    #[track_caller]
    pub fn entries(&self, kind: &str) -> Vec<Value> {
        self.log().into_iter().filter(|entry| entry["kind"] == kind).collect()
    }

    /// In a cluster it gives the first copy that fails, or else that in `dir`.
    pub fn verify(&self) -> Ran {
        let verify = |process: &Process| run(tollbook(&["verify", "--dir"]).arg(&process.dir));
        self.processes.iter().map(verify).reduce(|one, next| if one.code == Some(0) { next } else { one }).unwrap()
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the gate printed:\n{}", self.output());
        }
    }
}
