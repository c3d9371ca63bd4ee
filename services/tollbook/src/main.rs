//! The `tollbook` program: its command line, its configuration, and the wiring of its services.

mod commands;
mod config;
mod connection;
mod folder;
mod learn;
mod output;
mod scenario;
mod server;
mod telemetry;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use commands::{agents, approvals, authorize, decide, demo, exec, init, log, policy, serve, token, verify};
use commands::{explain, keeping, node, pack, proof, replay, report, timeline};
use output::Output;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A gate between AI agents and their tools, with a durable ledger.
#[derive(Parser)]
#[command(version, max_term_width = 110)]
#[command(after_help = "Clients read TOLLBOOK_URL and TOLLBOOK_TOKEN.\n\
    Exit codes: 0 done or verified; 1 a finding, such as a denial or tampering; 2 bad usage or input, or no answer.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print JSON, one value a line.
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Make a folder with a policy, keys and an admin token.
    Init(init::Args),
    /// Run the gate.
    Serve(serve::Args),
    /// Say how a node is, and which others it hears.
    Status(node::Args),
    /// Have an evaluator of a cluster take the lead.
    Promote(node::Args),
    /// Create, list and revoke tokens.
    Token(token::Args),
    /// Check, apply, show and roll back policies.
    Policy(policy::Args),
    /// List, add, validate and test packs of ready-made tools and rules.
    Pack(pack::Args),
    /// Judge calls from JSON Lines, with no server and nothing stored.
    Decide(decide::Args),
    /// Propose one call to a running gate.
    Authorize(authorize::Args),
    /// Report what became of a call.
    Outcome(authorize::OutcomeArgs),
    /// Run a command if the gate clears it.
    Exec(exec::Args),
    /// Stand between an MCP client and its servers.
    Mcp(Box<commands::mcp::Args>),
    /// Answer a hook of Claude Code, or print the settings that install it.
    Hook(commands::hook::Args),
    /// See and decide the calls that wait for a person.
    Approvals(approvals::Args),
    /// Print a link that signs a browser in to the console.
    Console(commands::console::Args),
    /// Give a child agent a part of your rights.
    Delegate(agents::DelegateArgs),
    /// Draw the tree of agents, with their spending.
    Agents(agents::ListArgs),
    /// Stop all calls, or those of one agent and its descendants.
    Halt(agents::HaltArgs),
    /// Lift a halt.
    Resume(agents::HaltArgs),
    /// Show the ledger.
    Log(log::Args),
    /// Show one run as a tree of agents and their calls.
    Timeline(timeline::Args),
    /// Say what each layer found in one decision.
    Explain(explain::Args),
    /// Judge history again, under the recorded policies or another.
    Replay(replay::Args),
    /// Count verdicts, and find idle and noisy rules.
    Report(report::Args),
    /// Check that the ledger, or an evidence bundle, is whole.
    Verify(verify::Args),
    /// Look after the sinks that the ledger is sent to, or print a range of it.
    Export(commands::export::Args),
    /// Print a signed checkpoint, to keep elsewhere.
    Checkpoint(proof::CheckpointArgs),
    /// Print an inclusion or consistency proof.
    Prove(proof::ProveArgs),
    /// Gather one run's evidence into a file that verifies offline.
    Bundle(proof::BundleArgs),
    /// Erase the bodies of a call, a run, or all that is old.
    Erase(keeping::EraseArgs),
    /// Copy the ledger and its keys to a new folder.
    Backup(keeping::BackupArgs),
    /// Make a gate's folder from a backup.
    Restore(keeping::RestoreArgs),
    /// Show the gate at work, in a temporary folder.
    Demo(demo::Args),
    /// Print a completion script for a shell.
    Completions { shell: clap_complete::Shell },
}

/// How a command ended, if not in an error.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    Done,
    /// It worked, and found something wrong: a denial, tampering, a failed test.
    Finding,
    Code(u8),
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let mut out = Output::new(cli.json);
    let ran = run(cli.command, &mut out);
    match ran.and_then(|exit| Ok(out.flush().map(|()| exit)?)) {
        Ok(Exit::Done) => ExitCode::SUCCESS,
        Ok(Exit::Finding) => ExitCode::from(1),
        Ok(Exit::Code(code)) => ExitCode::from(code),
        Err(error) => out.fail(&error),
    }
}

fn run(command: Command, out: &mut Output) -> anyhow::Result<Exit> {
    // A client has one thing to wait for, and starts sooner without threads to do it on.
    let mut runtime = match command {
        Command::Serve(_) | Command::Demo(_) => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    // The writer and RocksDB's own threads need about a core between them.
    let workers = std::thread::available_parallelism().map_or(1, |cores| (cores.get() - 1).max(1));
    let runtime =
        runtime.worker_threads(workers).enable_all().max_blocking_threads(64).thread_stack_size(8 << 20).build()?;
    runtime.block_on(async {
        match command {
            Command::Init(args) => init::run(&args, out),
            Command::Serve(args) => serve::run(args, out).await,
            Command::Status(args) => node::status(args, out).await,
            Command::Promote(args) => node::promote(args, out).await,
            Command::Token(args) => token::run(args, out).await,
            Command::Policy(args) => policy::run(args, out).await,
            Command::Pack(args) => pack::run(args, out),
            Command::Decide(args) => decide::run(&args, out),
            Command::Authorize(args) => authorize::run(args, out).await,
            Command::Outcome(args) => authorize::report(args, out).await,
            Command::Exec(args) => exec::run(args, out).await,
            Command::Mcp(args) => commands::mcp::run(*args, out).await,
            Command::Hook(args) => commands::hook::run(args, out).await,
            Command::Approvals(args) => approvals::run(args, out).await,
            Command::Console(args) => commands::console::run(args, out).await,
            Command::Delegate(args) => agents::delegate(args, out).await,
            Command::Agents(args) => agents::list(args, out).await,
            Command::Halt(args) => agents::halt(args, out).await,
            Command::Resume(args) => agents::resume(args, out).await,
            Command::Log(args) => log::run(args, out).await,
            Command::Timeline(args) => timeline::run(args, out).await,
            Command::Explain(args) => explain::run(args, out).await,
            Command::Replay(args) => replay::run(args, out).await,
            Command::Report(args) => report::run(args, out).await,
            Command::Checkpoint(args) => proof::checkpoint(args, out).await,
            Command::Prove(args) => proof::prove(args, out).await,
            Command::Bundle(args) => proof::bundle(args, out).await,
            Command::Erase(args) => keeping::erase(args, out).await,
            Command::Backup(args) => keeping::backup(args, out),
            Command::Restore(args) => keeping::restore(args, out),
            Command::Verify(args) => verify::run(&args, out),
            Command::Export(args) => commands::export::run(args, out).await,
            Command::Demo(args) => demo::run(&args, out).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "tollbook", &mut script);
                out.verbatim(&script).map(|()| Exit::Done).map_err(Into::into)
            }
        }
    })
}
