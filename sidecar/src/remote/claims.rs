//! Taking, keeping and giving up a claim on the server.

use std::time::{Duration, Instant};

use ws_shared::claim;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{Claim, ClaimAnswer, ClaimProof, ClaimRequest, RenewClaimRequest};
use ws_shared::time::millis;

use super::Session;

/// Load balancers cut calls that are silent for a minute.
const LONGEST_CALL: Duration = Duration::from_secs(25);
/// Beyond what a call waits on purpose.
const ANSWER_TIME: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_millis(200);

impl Session {
    async fn answer_within(
        &self,
        time: Duration,
        call: impl Future<Output = Result<tonic::Response<ClaimAnswer>, tonic::Status>>,
    ) -> Result<ClaimAnswer, Problem> {
        let reply = tokio::time::timeout(time, call).await.map_err(|late| self.server.unreachable(&late))?;
        Ok(self.checked(reply).await?.into_inner())
    }

    /// It waits for up to `request.wait_ms`, through outages too.
    pub async fn take_claim(&self, request: ClaimRequest) -> Result<Claim, Problem> {
        let (started, wait) = (Instant::now(), Duration::from_millis(request.wait_ms));
        loop {
            let left = wait.saturating_sub(started.elapsed());
            let once = ClaimRequest {
                wait_ms: millis(left.min(LONGEST_CALL)),
                asks_again: left > LONGEST_CALL,
                ..request.clone()
            };
            let call = async {
                let (mut repository, once) = (self.repository(), self.ticket().await?.on(once)?);
                self.answer_within(left.min(LONGEST_CALL) + ANSWER_TIME, repository.take_claim(once)).await
            };
            match (call.await, started.elapsed() < wait) {
                (Ok(ClaimAnswer { own: Some(own), .. }), _) => return Ok(own),
                (Ok(_), true) => {}
                (Ok(answer), false) => return Err(claim::all_taken(&answer.others)),
                (Err(problem), true) if problem.code == Code::Unavailable => tokio::time::sleep(RETRY).await,
                (Err(problem), _) => return Err(problem),
            }
        }
    }

    /// Renews it until it is lost, and returns that news.
    pub async fn keep_claim(&self, proof: ClaimProof, ttl: Duration) -> Problem {
        let mut pause = ttl / 3;
        loop {
            tokio::time::sleep(pause).await;
            let call = async {
                let request =
                    self.ticket().await?.on(RenewClaimRequest { claim: Some(proof.clone()), ttl_ms: millis(ttl) })?;
                self.answer_within(ANSWER_TIME.min(ttl), self.repository().renew_claim(request)).await
            };
            pause = match call.await {
                Ok(ClaimAnswer { own: None, others }) => return claim::lost(&proof.name, others.first()),
                Ok(_) => ttl / 3,
                Err(_) => (ttl / 10).clamp(RETRY, 5 * RETRY),
            };
        }
    }

    /// Returns the news of its loss, if it was lost. It tries again for `patience` while the server is away.
    pub async fn release_claim(&self, proof: ClaimProof, patience: Duration) -> Result<Option<Problem>, Problem> {
        let (started, mut has_tried) = (Instant::now(), false);
        loop {
            let call = async {
                self.answer_within(
                    ANSWER_TIME,
                    self.repository().release_claim(self.ticket().await?.on(proof.clone())?),
                )
                .await
            };
            match call.await {
                // An earlier try may have worked.
                Ok(ClaimAnswer { own, others }) => {
                    return Ok((own.is_none() && !has_tried).then(|| claim::lost(&proof.name, others.first())));
                }
                Err(problem) if problem.code == Code::Unavailable && started.elapsed() < patience => {
                    tokio::time::sleep(RETRY).await
                }
                Err(problem) => return Err(problem),
            }
            has_tried = true;
        }
    }
}
