//! Counts each request, and its answer, against the room of its sender.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use access::Access;
use access::room::{Rooms, SMALL, Share};
use axum::body::{Body, Bytes, HttpBody};
use axum::http::Request;
use axum::response::Response;
use hyper::body::{Frame, SizeHint};
use tonic::Status;
use tonic::metadata::MetadataMap;

pub struct Intake {
    access: Arc<Access>,
    rooms: Rooms,
}

impl Intake {
    pub fn new(access: Arc<Access>) -> Self {
        Self { access, rooms: Rooms::default() }
    }

    /// A stranger's HTTP request has no share: no route reads more than a small form before it knows the sender,
    /// and a full room would keep out probes and the console. gRPC reads a whole message first.
    pub fn take(&self, request: &mut Request<Body>, is_grpc: bool) -> Result<Option<Arc<Share>>, Status> {
        let metadata = MetadataMap::from_headers(std::mem::take(request.headers_mut()));
        let caller = self.access.authenticate(&metadata).ok();
        *request.headers_mut() = metadata.into_headers();
        if caller.is_none() && !is_grpc {
            return Ok(None);
        }
        let share = Arc::new(self.rooms.enter(caller.as_deref())?);
        if is_grpc {
            request.extensions_mut().insert(share.clone());
        }
        if !is_small(request.body()) {
            let body = std::mem::take(request.body_mut());
            *request.body_mut() = Body::new(Held { body, share: share.clone(), counts: true });
        }
        Ok(Some(share))
    }
}

/// Keeps a share until the answer is sent, unless that is small. An answer that is made is never refused.
pub fn until_sent(response: Response, share: Option<Arc<Share>>) -> Response {
    let Some(share) = share.filter(|_| !is_small(response.body())) else { return response };
    let _ = share.add(response.body().size_hint().lower() as usize);
    response.map(|body| Body::new(Held { body, share, counts: false }))
}

fn is_small(body: &Body) -> bool {
    body.size_hint().upper().is_some_and(|size| size <= SMALL as u64)
}

struct Held {
    body: Body,
    share: Arc<Share>,
    /// Whether each part adds to the share as it comes.
    counts: bool,
}

impl HttpBody for Held {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let count = |this: &Self, frame: Frame<Bytes>| match frame.data_ref().filter(|_| this.counts) {
            Some(data) => this.share.add(data.len()).map(|()| frame).map_err(axum::Error::new),
            None => Ok(frame),
        };
        Poll::Ready(ready!(Pin::new(&mut self.body).poll_frame(context)).map(|frame| count(&self, frame?)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
