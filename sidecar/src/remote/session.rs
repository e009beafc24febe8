//! Access to one project: a ticket, renewed before it runs out and when the token changes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;
use tonic::transport::Channel;
use tonic::{Request, Response, Status, Streaming};
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::repository_client::RepositoryClient;
use ws_shared::proto::{ProjectName, role};

use super::visit::Visit;
use super::{Server, authorized, credentials};
use crate::state::Access;

const LOCATE_TIME: Duration = Duration::from_secs(8);

pub struct Session {
    pub server: Server,
    pub project: String,
    pub visit: Arc<Visit>,
    ticket: Mutex<Option<Ticket>>,
    on_access: Box<dyn Fn(Access) + Send + Sync>,
}

#[derive(Clone)]
pub struct Ticket {
    pub secret: String,
    pub access: Access,
    pub project_id: String,
    /// The head's number when it was given. None from an older server.
    pub change: Option<u64>,
    last_visit: Option<u64>,
    renew_at: Instant,
    expires: Instant,
}

impl Ticket {
    pub fn on<T>(&self, message: T) -> Result<Request<T>, Problem> {
        authorized(message, &self.secret)
    }
}

impl Session {
    pub fn new(server: Server, project: &str, on_access: impl Fn(Access) + Send + Sync + 'static) -> Self {
        Self {
            server,
            project: project.to_owned(),
            visit: Arc::default(),
            ticket: Mutex::default(),
            on_access: Box::new(on_access),
        }
    }

    /// Starts with a ticket that another session has just got, which saves a round trip.
    pub fn adopt(&mut self, ticket: Ticket) {
        self.learn_from(&ticket);
        *self.ticket.get_mut() = Some(ticket);
    }

    fn learn_from(&self, ticket: &Ticket) {
        (self.on_access)(ticket.access.clone());
        self.visit.last.get_or_init(|| ticket.last_visit);
    }

    /// Every call starts with this, so it is also where a rate limit's retry time is waited out.
    pub async fn ticket(&self) -> Result<Ticket, Problem> {
        loop {
            self.server.keep_quiet().await;
            match self.known_or_new_ticket().await {
                Err(problem) if problem.retry_after_ms.is_some() => self.server.heed(&problem),
                outcome => return outcome,
            }
        }
    }

    async fn known_or_new_ticket(&self) -> Result<Ticket, Problem> {
        let mut cached = self.ticket.lock().await;
        let token = self.server.credentials.token()?;
        let fingerprint = credentials::fingerprint(&token);
        if let Some(ticket) = cached
            .as_ref()
            .filter(|ticket| ticket.access.fingerprint == fingerprint && Instant::now() < ticket.renew_at)
        {
            return Ok(ticket.clone());
        }
        let (asked, request) = (Instant::now(), authorized(ProjectName { name: self.project.clone() }, &token)?);
        let reply = tokio::time::timeout(LOCATE_TIME, self.server.control().locate(request)).await;
        let reply = reply.map_err(|late| self.server.unreachable(&late));
        let location = match (reply.and_then(|reply| reply.map_err(|status| self.server.problem(status))), &mut *cached)
        {
            (Ok(location), _) => location.into_inner(),
            // While control is away, the rest of a fleet still honours the old one.
            (Err(problem), Some(old))
                if problem.code == Code::Unavailable
                    && old.access.fingerprint == fingerprint
                    && Instant::now() < old.expires =>
            {
                self.server.heed(&problem);
                old.renew_at = old.expires.min(Instant::now() + LOCATE_TIME);
                return Ok(old.clone());
            }
            (Err(problem), _) => return Err(problem),
        };
        let access = Access {
            fingerprint,
            actor: location.actor.unwrap_or_default(),
            may_write: location.role == role::WRITE,
            paths: location.paths,
            is_admin: location.is_admin,
        };
        let ticket = Ticket {
            secret: location.ticket,
            change: location.change,
            last_visit: location.last_visit,
            project_id: location.project.unwrap_or_default().id,
            access,
            renew_at: asked + Duration::from_millis(location.ticket_ttl_ms / 2),
            expires: asked + Duration::from_millis(location.ticket_ttl_ms),
        };
        self.learn_from(&ticket);
        Ok(cached.insert(ticket).clone())
    }

    pub fn repository(&self) -> RepositoryClient<Channel> {
        RepositoryClient::new(self.server.channel.clone())
    }

    /// A refusal of the ticket, or of the project that it names, is final only if a new ticket would be no different.
    pub async fn explain(&self, problem: Problem) -> Problem {
        self.server.heed(&problem);
        if !matches!(problem.code, Code::Unauthenticated | Code::NotFound) {
            return problem;
        }
        let old = self.ticket.lock().await.take();
        match self.ticket().await {
            Err(refusal) => refusal,
            Ok(new) if problem.code == Code::NotFound && old.is_some_and(|old| old.project_id == new.project_id) => {
                problem
            }
            Ok(_) => Problem { code: Code::Unavailable, hint: "try again".into(), ..problem },
        }
    }

    pub async fn checked<T>(&self, result: Result<T, Status>) -> Result<T, Problem> {
        match result {
            Ok(value) => Ok(value),
            Err(status) => Err(self.explain(self.server.problem(status)).await),
        }
    }

    /// Hands each message of a streamed reply to `each`.
    pub async fn drain<T>(
        &self,
        reply: Result<Response<Streaming<T>>, Status>,
        mut each: impl FnMut(T) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let mut messages = self.checked(reply).await?.into_inner();
        while let Some(message) = self.checked(messages.message().await).await? {
            each(message)?;
        }
        Ok(())
    }
}
