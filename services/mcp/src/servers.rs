//! Several servers as one: their lists joined, and each name traced back to its server.

use std::collections::HashMap;
use std::sync::Arc;

use executors::catalog::find;
use futures_util::future::join_all;
use parking_lot::Mutex;
use rmcp::model::{ErrorData, ServerNotification, Tool};
use rmcp::{Peer, RoleServer};
use serde_json::{Value, json};
use tokio::sync::broadcast;
use tokio_util::sync::DropGuard;

use crate::pins::Pin;
use crate::upstream::Upstream;
use crate::{Error, Proxy, READ_RESOURCE, relay};

/// Its connections, and the processes that it started, end when it is dropped.
pub struct Servers {
    pub all: Vec<Upstream>,
    /// Notifications that belong to no request.
    pub news: broadcast::Sender<ServerNotification>,
    /// The place of the server that listed each resource.
    owners: Mutex<HashMap<String, usize>>,
    _open: DropGuard,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum List {
    Prompts,
    Resources,
    Templates,
}

impl List {
    fn method_and_field(self) -> (&'static str, &'static str) {
        match self {
            Self::Prompts => ("prompts/list", "prompts"),
            Self::Resources => ("resources/list", "resources"),
            Self::Templates => ("resources/templates/list", "resourceTemplates"),
        }
    }

    fn is_offered_by(self, upstream: &Upstream) -> bool {
        if self == Self::Prompts {
            upstream.capabilities.prompts.is_some()
        } else {
            upstream.capabilities.resources.is_some()
        }
    }
}

impl Servers {
    /// Goes on without a server that does not start, unless none does.
    pub async fn connect(proxy: &Proxy, client: Option<Peer<RoleServer>>) -> Result<Arc<Self>, Error> {
        let (news, open) = (broadcast::channel(256).0, proxy.closing.child_token());
        let connecting = proxy.options.servers.iter().map(|server| Upstream::connect(server, client.clone(), &news));
        let (mut all, mut failure) = (Vec::new(), None);
        for connected in join_all(connecting).await {
            match connected {
                Ok((upstream, connection)) => {
                    let open = open.clone();
                    proxy.tasks.spawn(async move {
                        open.cancelled().await;
                        let _ = connection.cancel().await;
                    });
                    all.push(upstream);
                }
                Err(error) => (proxy.options.warn)(&failure.insert(error).to_string()),
            }
        }
        match failure {
            Some(error) if all.is_empty() => Err(error),
            _ => Ok(Arc::new(Self { all, news, owners: Mutex::default(), _open: open.drop_guard() })),
        }
    }

    /// The tools that the agent may be able to use. One that has changed is shown as it was pinned, so that the
    /// model reads no new description before a person has.
    pub async fn tools(&self, proxy: &Proxy) -> Result<Vec<Tool>, ErrorData> {
        let catalog = proxy.fetch_catalog().await.map_err(|status| crate::calls::unjudged(&status))?;

        let mut shown = Vec::new();
        for (upstream, tools) in
            self.all.iter().zip(join_all(self.all.iter().map(|upstream| upstream.tools(true))).await)
        {
            let Ok(tools) = tools.inspect_err(|error| (proxy.options.warn)(&error.message)) else { continue };
            for tool in tools.iter() {
                let name = upstream.server.prefix() + &tool.name;
                if !is_callable(upstream, tool, &tools) {
                    (proxy.options.warn)(&format!(
                        "the tool `{name}` is left out, since the gate would take it for another"
                    ));
                    continue;
                }
                // Pinned even while it is hidden, so that a later policy does not make a change look like a first sight.
                let pinned = Pin::of(&proxy.options.pins, &upstream.server, tool).get_or(tool);
                let Ok(mut pinned) = pinned.inspect_err(|error| (proxy.options.warn)(&error.to_string())) else {
                    continue;
                };
                if catalog.shadow || find(&catalog, &name).is_some_and(|tool| !tool.always_denied) {
                    pinned.name = name.into();
                    shown.push(pinned);
                }
            }
        }
        Ok(shown)
    }

    /// The server and present definition of the tool that has exactly this name.
    pub async fn tool(&self, name: &str) -> Result<Option<(&Upstream, Tool)>, ErrorData> {
        let Some((upstream, own)) = self.named(name) else { return Ok(None) };
        for afresh in [false, true] {
            let tools = upstream.tools(afresh).await?;
            if let Some(tool) = tools.iter().find(|tool| tool.name == own) {
                return Ok(is_callable(upstream, tool, &tools).then(|| (upstream, tool.clone())));
            }
        }
        Ok(None)
    }

    /// The server of a tool or a prompt, and its own name for it.
    pub fn named<'a>(&self, name: &'a str) -> Option<(&Upstream, &'a str)> {
        self.all.iter().find_map(|upstream| Some((upstream, name.strip_prefix(&upstream.server.prefix())?)))
    }

    /// One page of a list. A cursor is a server's place, and then `:` and that server's own cursor if it has one.
    pub async fn page(&self, list: List, cursor: Option<&str>) -> Result<Value, ErrorData> {
        let (method, field) = list.method_and_field();
        let cursor = cursor.unwrap_or("0");
        let (first, mut theirs) =
            cursor.split_once(':').map_or((cursor, None), |(first, theirs)| (first, Some(theirs)));
        let first = first.parse().ok().filter(|first| *first == 0 || *first < self.all.len());
        let first: usize = first.ok_or_else(|| ErrorData::invalid_params("there is no such cursor", None))?;
        let mut page = Vec::new();
        for (place, upstream) in
            self.all.iter().enumerate().skip(first).filter(|(_, upstream)| list.is_offered_by(upstream))
        {
            let (mut items, next) = match upstream.page(method, field, theirs.take()).await {
                Err(_) if self.all.len() > 1 => continue,
                listed => listed?,
            };
            for item in items.iter_mut().filter(|_| list == List::Prompts) {
                let name = item.get("name").and_then(Value::as_str).map(|name| upstream.server.prefix() + name);
                relay::set(item, "name", name);
            }
            page.append(&mut items);
            if let Some(next) = next {
                return Ok(json!({field: page, "nextCursor": format!("{place}:{next}")}));
            }
        }
        Ok(json!({field: page}))
    }

    /// The first server that lists a resource, or else the one whose template agrees with it for longest.
    pub async fn owner(&self, uri: &str) -> Result<&Upstream, ErrorData> {
        let offering: Vec<_> =
            self.all.iter().enumerate().filter(|(_, upstream)| List::Resources.is_offered_by(upstream)).collect();
        if let [(_, only)] = offering.as_slice() {
            return Ok(only);
        }
        let mut place = self.owners.lock().get(uri).copied();
        if place.is_none() {
            let (mut owners, mut templates) = (HashMap::new(), Vec::new());
            for &(place, upstream) in offering.iter().rev() {
                owners.extend(texts(upstream, List::Resources, "uri").await.into_iter().map(|uri| (uri, place)));
                templates.extend(
                    texts(upstream, List::Templates, "uriTemplate").await.into_iter().map(|text| (text, place)),
                );
            }
            let fits = templates.iter().filter_map(|(template, place)| {
                template.split('{').next().filter(|start| uri.starts_with(start)).map(|start| (start.len(), *place))
            });
            place = owners.get(uri).copied().or(fits.max_by_key(|(length, _)| *length).map(|(_, place)| place));
            *self.owners.lock() = owners;
        }
        place
            .and_then(|place| self.all.get(place))
            .ok_or_else(|| ErrorData::resource_not_found("no server has this resource", None))
    }
}

async fn texts(upstream: &Upstream, list: List, key: &str) -> Vec<String> {
    let (method, field) = list.method_and_field();
    let items = upstream.all(method, field).await.unwrap_or_default();
    items.iter().filter_map(|item| Some(item.get(key)?.as_str()?.to_owned())).collect()
}

/// The gate reads names trimmed and without case, so it could not tell such twins apart, or a tool from ours.
pub fn is_callable(upstream: &Upstream, tool: &Tool, all: &[Tool]) -> bool {
    let name = tool.name.trim();
    let is_ours = name.eq_ignore_ascii_case(READ_RESOURCE)
        || (upstream.server.name.is_none() && name.to_ascii_lowercase().starts_with("tollbook__"));
    !is_ours && all.iter().filter(|other| other.name.trim().eq_ignore_ascii_case(name)).count() == 1
}
