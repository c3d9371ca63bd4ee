//! A gate's folder, and the files in it.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use hex::FromHex;
use policies::Key;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::config::Config;

pub const CONFIG: &str = "tollbook.yaml";
pub const POLICY: &str = "policy.yaml";
pub const ADMIN_TOKEN: &str = "admin.token";
pub const MASKING_KEY: &str = "masking.key";
pub const SIGNING_KEY: &str = "signing.key";
pub const PUBLIC_KEY: &str = "checkpoint.pub";
/// The name of a node of a cluster.
pub const NODE_NAME: &str = "node.name";
const LEDGER: &str = "ledger";

#[derive(Clone, clap::Args)]
pub struct Folder {
    /// The gate's folder. Keep it where agents cannot read.
    #[arg(long, env = "TOLLBOOK_DIR", value_name = "DIR", default_value_os_t = default())]
    pub dir: PathBuf,
}

impl Folder {
    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// The ledger as it is now, whether or not it is served. A reader holds every table file open.
    pub fn read_store(&self) -> Result<store::Store, store::Error> {
        allow_open_files(1 << 20);
        store::Store::open_read_only(&self.ledger())
    }

    pub fn ledger(&self) -> PathBuf {
        self.file(LEDGER)
    }

    pub fn config(&self) -> Result<Config> {
        if !self.file(CONFIG).exists() {
            bail!("{0} has no {CONFIG}\nhelp: run `tollbook init --dir {0}` first", self.dir.display());
        }
        Config::read(&self.file(CONFIG))
    }

    pub fn masking_key(&self) -> Result<Key> {
        self.key(MASKING_KEY).map(Key::new)
    }

    /// The seed of the Ed25519 key that signs checkpoints.
    pub fn signing_key(&self) -> Result<[u8; 32]> {
        self.key(SIGNING_KEY)
    }

    fn key(&self, name: &str) -> Result<[u8; 32]> {
        FromHex::from_hex(self.read(name)?)
            .ok()
            .with_context(|| format!("{} must hold 64 hex digits", self.file(name).display()))
    }

    /// Writes a file that can be worked out again, unless it says this already.
    pub fn replace(&self, name: &str, text: &str) -> Result<()> {
        if self.read(name).is_ok_and(|old| old == text.trim()) {
            return Ok(());
        }
        fs::write(self.file(name), text).with_context(|| format!("cannot write {}", self.file(name).display()))
    }

    /// A one-line file, without its line's end.
    pub fn read(&self, name: &str) -> Result<String> {
        let text = fs::read_to_string(self.file(name))
            .with_context(|| format!("cannot read {}", self.file(name).display()))?;
        Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
    }

    /// Writes a file that is not there yet, for its owner's eyes only, and syncs it.
    pub fn create(&self, name: &str, text: &str) -> Result<()> {
        let write = || {
            let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(self.file(name))?;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            fs::File::open(&self.dir)?.sync_all()
        };
        write().with_context(|| format!("cannot write {}", self.file(name).display()))
    }
}

/// Makes a folder, and those above it, for their owner alone.
pub fn make_private(path: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .with_context(|| format!("cannot make {}", path.display()))
}

/// The user's state folder, which is in no agent's workspace.
pub fn default() -> PathBuf {
    let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    state
        .or_else(|| Some(std::env::home_dir()?.join(".local/state")))
        .unwrap_or_else(|| "/var/lib".into())
        .join("tollbook")
}

/// Raises the limit on open files towards `wanted`, as far as is allowed, and gives it.
pub fn allow_open_files(wanted: u64) -> u64 {
    let limit = getrlimit(Resource::Nofile);
    let wanted = wanted.min(limit.maximum.unwrap_or(u64::MAX));
    if limit.current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
    }
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}
