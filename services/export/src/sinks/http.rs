//! What the sinks that speak HTTP share.

use std::io::{self, Write};
use std::time::Duration;

use delivery::Secret;
use flate2::Compression;
use flate2::write::GzEncoder;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderValue};
use reqwest::{RequestBuilder, StatusCode, Url};
use serde::Serialize;

use super::{Answer, Batch, Fault, Setting, blocking};
use crate::config::Mistake;
use crate::event::Event;

/// No more of an answer is read.
const MAX_REPLY_BYTES: usize = 64 << 10;

pub struct Reply {
    pub status: StatusCode,
    pub body: Vec<u8>,
    retry_after: Option<Duration>,
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Result<Self, Fault> {
        let failed = |error: reqwest::Error| match error.is_timeout() {
            true => Fault::new("it did not answer within its `timeout`"),
            false => Fault::new(format!("it cannot be reached: {}", delivery::describe(error))),
        };
        let mut response = request.header(CONTENT_TYPE, "application/json").send().await.map_err(failed)?;
        let (status, retry_after, mut body) =
            (response.status(), delivery::retry_after(response.headers()), Vec::new());
        while body.len() < MAX_REPLY_BYTES
            && let Some(chunk) = response.chunk().await.map_err(failed)?
        {
            body.extend_from_slice(&chunk);
        }
        Ok(Self { status, body, retry_after })
    }

    /// For a receiver whose status says it all.
    pub fn answer(&self) -> Result<Answer, Fault> {
        match self.status.as_u16() {
            200..300 => Ok(Answer::Taken(None)),
            _ if delivery::is_refusal(self.status) => {
                Ok(Answer::Refused { why: format!("it answers {}", self.status) })
            }
            401 | 403 => Err(self.fault("; check its key or secret")),
            _ => Err(self.fault("")),
        }
    }

    pub fn fault(&self, detail: &str) -> Fault {
        Fault { problem: format!("it answers {}{detail}", self.status), retry_after: self.retry_after }
    }
}

/// Posts what `write` makes of the batch, compressed.
pub async fn post_gzipped(
    request: RequestBuilder,
    batch: Batch,
    write: impl FnOnce(&[Event], &mut Vec<u8>) -> io::Result<()> + Send + 'static,
) -> Result<Reply, Fault> {
    let compress = move || {
        let mut body = Vec::with_capacity(batch.iter().map(|event| event.json.len() + 400).sum());
        write(&batch, &mut body)?;
        let mut gzip = GzEncoder::new(Vec::with_capacity(body.len() / 4), Compression::fast());
        gzip.write_all(&body)?;
        gzip.finish()
    };
    let body = blocking(move || compress().map_err(|error| Fault::new(error.to_string()))).await?;
    Reply::to(request.header(CONTENT_ENCODING, "gzip").body(body)).await
}

/// Writes `envelope`, which is a struct with a field or more, with the event as its last field.
pub fn wrap(out: &mut Vec<u8>, envelope: &impl Serialize, key: &str, event: &Event) -> io::Result<()> {
    serde_json::to_writer(&mut *out, envelope)?;
    out.pop();
    [b",\"", key.as_bytes(), b"\":", &event.json, b"}"].into_iter().try_for_each(|part| out.write_all(part))
}

/// Writes a JSON array.
pub fn array(
    out: &mut Vec<u8>,
    events: &[Event],
    mut write: impl FnMut(&mut Vec<u8>, &Event) -> io::Result<()>,
) -> io::Result<()> {
    out.push(b'[');
    for (place, event) in events.iter().enumerate() {
        out.extend((place > 0).then_some(b','));
        write(out, event)?;
    }
    out.write_all(b"]")
}

/// A header that carries the secret under `key`.
pub fn credential(
    key: &'static str,
    prefix: &str,
    secret: &Secret,
    setting: Setting<'_>,
) -> Result<HeaderValue, Mistake> {
    let secret = secret.reveal(setting.folder)?;
    let value = HeaderValue::try_from(format!("{prefix}{secret}")).ok().filter(|_| !secret.is_empty());
    let mut value = value.ok_or(Mistake::Value(key, "it is empty, or has characters that a header cannot hold"))?;
    value.set_sensitive(true);
    Ok(value)
}

/// `path` under `base`, which may already end in one of the `known` paths.
pub fn endpoint(base: &Url, known: &[&str], path: &str) -> Url {
    let (mut url, given) = (base.clone(), base.path().trim_end_matches('/'));
    url.set_path(&format!("{}{path}", known.iter().find_map(|known| given.strip_suffix(known)).unwrap_or(given)));
    url
}

/// What the names that a user gives add to each event, at most.
pub fn names_bytes(names: &impl Serialize) -> Result<usize, Mistake> {
    let bytes = serde_json::to_vec(names).map_or(usize::MAX, |json| json.len());
    Some(bytes).filter(|bytes| *bytes <= 4096).ok_or(Mistake::Setting("its names and tags come to more than 4 KiB"))
}
