//! Counts each request, and its answer, against the room of its sender.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use access::Access;
use access::room::{Rooms, SMALL, Share};
use axum::body::{Body, Bytes, HttpBody};
use axum::http::Request;
use axum::response::Response;
use gate::TokenDigest;
use hyper::body::{Frame, SizeHint};
use tonic::Status;
use tonic::metadata::MetadataMap;

pub struct Intake {
    access: Arc<Access>,
    rooms: Rooms,
    /// Of the token by which the nodes of a cluster know each other.
    node: Option<TokenDigest>,
}

impl Intake {
    pub fn new(access: Arc<Access>, node_token: Option<&str>) -> Self {
        Self { access, rooms: Rooms::default(), node: node_token.map(gate::token_digest) }
    }

    /// A stranger's HTTP request has no share: no route reads more than a small form before it knows the sender,
    /// and a full room would keep out probes and the console. gRPC reads a whole message first. Other nodes have no share
    /// either, so that nobody can keep them from catching up.
    pub fn take(&self, request: &mut Request<Body>, is_grpc: bool) -> Result<Option<Arc<Share>>, Status> {
        let metadata = MetadataMap::from_headers(std::mem::take(request.headers_mut()));
        let caller = self.access.authenticate(&metadata).ok();
        let is_node = || self.node.is_some() && api::token(&metadata).map(gate::token_digest) == self.node;
        let is_exempt = caller.is_none() && (!is_grpc || is_node());
        *request.headers_mut() = metadata.into_headers();
        if is_exempt {
            return Ok(None);
        }
        let share = Arc::new(self.rooms.enter(caller.as_deref())?);
        if is_grpc {
            request.extensions_mut().insert(share.clone());
        }
        if !is_small(request.body()) {
            let body = std::mem::take(request.body_mut());
            *request.body_mut() = Body::new(Held { body, share: share.clone(), is_answer: false });
        }
        Ok(Some(share))
    }
}

/// Keeps a share until the answer is sent, unless that is small. An answer that is made is never refused.
pub fn until_sent(response: Response, share: Option<Arc<Share>>) -> Response {
    let Some(share) = share.filter(|_| !is_small(response.body())) else { return response };
    response.map(|body| Body::new(Held { body, share, is_answer: true }))
}

fn is_small(body: &Body) -> bool {
    body.size_hint().upper().is_some_and(|size| size <= SMALL as u64)
}

struct Held {
    body: Body,
    share: Arc<Share>,
    is_answer: bool,
}

/// A part of an answer. The connection keeps it for longer than the body that gave it.
struct Unsent {
    data: Bytes,
    _share: Share,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

impl Held {
    fn count(&self, frame: Frame<Bytes>) -> Result<Frame<Bytes>, axum::Error> {
        let size = frame.data_ref().map_or(0, Bytes::len);
        match self.is_answer {
            true => Ok(frame.map_data(|data| Bytes::from_owner(Unsent { data, _share: self.share.beside(size) }))),
            false => self.share.add(size).map(|()| frame).map_err(axum::Error::new),
        }
    }
}

impl HttpBody for Held {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Poll::Ready(ready!(Pin::new(&mut self.body).poll_frame(context)).map(|frame| self.count(frame?)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
