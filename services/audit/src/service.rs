//! The audit service's RPCs.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use access::{failed, off_thread};
use api::{AuditService, Replies, Reply};
use proto::*;
use tlog_tiles::Hash;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status};

use crate::replay::Replay;
use crate::search::{self, Filter};
use crate::{Audit, Shared, bundle, erasure, explain, incident, report};

const READERS: &[Role] = &[Role::Auditor, Role::Admin];
const PROGRESS_EVERY: Duration = Duration::from_millis(200);
const LONGEST_WAIT: i64 = 10 * time::MINUTE;

#[tonic::async_trait]
impl AuditService for Audit {
    type ReplayWithProgressStream = Replies<ReplayReport>;

    async fn list_entries(&self, request: Request<ListEntriesRequest>) -> Reply<ListEntriesResponse> {
        let (metadata, _, mut request) = request.into_parts();
        let wait = access::duration("wait", &request.wait)?.unwrap_or(0).min(LONGEST_WAIT);
        let (deadline, mut head) = (tokio::time::Instant::now() + time::to_std(wait), self.0.access.store.watch_head());
        loop {
            let asked = api::forwarded(&metadata, request.clone());
            let page = self
                .serve(asked, READERS, |this, request| Filter::new(request)?.page(&this.access.store, &this.index))
                .await?;
            let (seen, is_empty) = (page.get_ref().head, page.get_ref().entries.is_empty() && page.get_ref().next == 0);
            let news = self.0.shutdown.run_until_cancelled(async { head.wait_for(|head| *head > seen).await.is_ok() });
            if wait == 0 || !is_empty || tokio::time::timeout_at(deadline, news).await != Ok(Some(true)) {
                return Ok(page);
            }
            request.after = request.after.max(seen);
        }
    }

    async fn explain(&self, request: Request<ExplainRequest>) -> Reply<Explanation> {
        self.serve(request, READERS, |this, request| explain::explain(&this.access.store, request.seq)).await
    }

    async fn get_timeline(&self, request: Request<RunRef>) -> Reply<Timeline> {
        self.serve(request, READERS, |this, RunRef { run }| {
            Ok(incident::timeline(&run, incident::gather(&this.access.store, &this.index, &run)?))
        })
        .await
    }

    async fn get_report(&self, request: Request<GetReportRequest>) -> Reply<Report> {
        let count = |this: &Shared, request: GetReportRequest| {
            let range = search::range(&this.access.store, 0, 0, &request.since, &request.until)?;
            report::report(&this.access.store, &this.access.policy(), range).map_err(failed)
        };
        self.serve(request, READERS, count).await
    }

    async fn replay(&self, request: Request<ReplayRequest>) -> Reply<ReplayReport> {
        let reports = self.replay_with_progress(request).await?.into_inner();
        reports.fold(Err(Status::internal("the replay was cut short")), |_, report| report).await.map(Response::new)
    }

    async fn replay_with_progress(&self, request: Request<ReplayRequest>) -> Reply<Replies<ReplayReport>> {
        self.0.access.require(request.metadata(), READERS)?;
        let permit = self.0.replays.clone().acquire_owned().await;
        let (this, (out, reports)) = (self.0.clone(), tokio::sync::mpsc::channel(2));
        tokio::task::spawn_blocking(move || {
            let (mut told, is_wanted) = (None::<Instant>, || !out.is_closed() && !this.shutdown.is_cancelled());
            let progress = |reached, last| {
                if told.is_none_or(|told| told.elapsed() > PROGRESS_EVERY) {
                    told = Some(Instant::now());
                    let _ = out.try_send(Ok(ReplayReport { reached, last, ..ReplayReport::default() }));
                }
                if is_wanted() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            };
            let whole =
                Replay::new(&this.access.store, this.access.key.clone(), request.get_ref()).and_then(|mut replay| {
                    replay.run(&this.access.store, progress).map_err(failed)?;
                    if is_wanted() {
                        Ok(replay.report())
                    } else {
                        Err(Status::unavailable("the gate is shutting down"))
                    }
                });
            drop(permit);
            let _ = out.blocking_send(whole);
        });
        Ok(Response::new(Box::pin(ReceiverStream::new(reports))))
    }

    async fn set_candidate(&self, request: Request<SetCandidateRequest>) -> Reply<ReplayReport> {
        self.serve(request, &[Role::Admin], |this, request| this.candidate.set(&this.access, request.files)).await
    }

    async fn get_candidate(&self, request: Request<GetCandidateRequest>) -> Reply<ReplayReport> {
        let none = || Status::not_found("there is no candidate; `tollbook policy candidate FILE` sets one");
        self.serve(request, READERS, move |this, _| {
            this.candidate.catch_up(&this.access, || !this.shutdown.is_cancelled())?.ok_or_else(none)
        })
        .await
    }

    async fn get_checkpoint(&self, request: Request<GetCheckpointRequest>) -> Reply<Checkpoint> {
        self.0.access.require(request.metadata(), READERS)?;
        self.checkpoint().await.map(Response::new)
    }

    async fn prove_inclusion(&self, request: Request<ProveInclusionRequest>) -> Reply<Proof> {
        let ProveInclusionRequest { seq, size } = *request.get_ref();
        self.prove(&request, ("seq", seq), size, |tree, seq, size| tree.prove_inclusion(seq, size)).await
    }

    async fn prove_consistency(&self, request: Request<ProveConsistencyRequest>) -> Reply<Proof> {
        let ProveConsistencyRequest { old_size, size } = *request.get_ref();
        self.prove(&request, ("old_size", old_size), size, |tree, old_size, size| {
            tree.prove_consistency(old_size, size)
        })
        .await
    }

    async fn get_bundle(&self, request: Request<RunRef>) -> Reply<Bundle> {
        self.0.access.require(request.metadata(), READERS)?;
        let gather = move |this: &Shared, tree: &crate::Tree<'_>, _| {
            let (store, run) = (&this.access.store, &request.get_ref().run);
            let seqs: Vec<u64> = incident::gather(store, &this.index, run)?.iter().map(|record| record.seq).collect();
            bundle::gather(store, tree, &this.signer, run, &seqs).map_err(failed)
        };
        self.with_tree(gather).await.map(Response::new)
    }

    async fn erase(&self, request: Request<EraseRequest>) -> Reply<EraseResponse> {
        let (metadata, reason, access) =
            (request.metadata().clone(), request.get_ref().reason.clone(), self.0.access.clone());
        let spans = self
            .serve(request, &[Role::Admin], |this, request| erasure::spans(&this.access.store, &this.index, &request))
            .await?
            .into_inner();
        let erased = Erased { spans: spans.clone(), reason, voided: Vec::new() };
        let entry =
            self.0.evaluator.evaluator().erase_bodies(api::forwarded(&metadata, erased)).await?.into_inner().entry;
        access.reach(entry.as_ref()).await?;
        self.purge().await?;
        Ok(Response::new(EraseResponse { entry, spans }))
    }
}

impl Audit {
    async fn serve<In: Send + 'static, Out: Send + 'static>(
        &self,
        request: Request<In>,
        roles: &[Role],
        work: impl FnOnce(&Shared, In) -> Result<Out, Status> + Send + 'static,
    ) -> Reply<Out> {
        self.0.access.require(request.metadata(), roles)?;
        let this = Arc::clone(&self.0);
        off_thread(move || work(&this, request.into_inner())).await.map(Response::new)
    }

    async fn prove<T>(
        &self,
        request: &Request<T>,
        (field, within): (&'static str, u64),
        size: u64,
        prove: fn(&crate::Tree<'_>, u64, u64) -> Result<Vec<Hash>, store::Error>,
    ) -> Reply<Proof> {
        self.0.access.require(request.metadata(), READERS)?;
        let work = move |_: &Shared, tree: &crate::Tree<'_>, present: u64| {
            let size = if size == 0 { present } else { size };
            if size > present || !(1..=size).contains(&within) {
                return Err(Status::invalid_argument(format!(
                    "`{field}` must be from 1 to `size`, and `size` at most {present}"
                )));
            }
            let hashes = prove(tree, within, size).map_err(failed)?.iter().map(Hash::to_string).collect();
            Ok(Proof { size, root: tree.root(size).map_err(failed)?.to_string(), hashes })
        };
        self.with_tree(work).await.map(Response::new)
    }
}
