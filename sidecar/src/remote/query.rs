//! The commands that the server answers. They run the same in `wsctl` with a token, and in a sidecar for a `wsctl` without one.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use ws_search::Found;
use ws_shared::change_name::ChangeName;
use ws_shared::lfs::batch::Operation;
use ws_shared::lfs::pointer::{ContentHasher, Pointer};
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{
    AddMessageRequest, ArchivePart, ArchiveRequest, ArchiveSummary, Attached, Change, Claim, DiffRequest, Empty,
    EventsRequest, LogRequest, MergeRequest, PathChange, ReadRequest, SearchRequest, SpaceReport, SpaceRequest, Tag,
    TagRequest, UndoRequest, Undone,
};

use super::Session;
use crate::lfs::{api, wire};

const RECONNECT_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Query {
    Log(LogRequest),
    Changes,
    Events {
        after: u64,
        follow: bool,
    },
    Diff(DiffRequest),
    Show(ReadRequest),
    Undo(UndoRequest),
    Merge {
        fork: String,
        request: MergeRequest,
    },
    Claims,
    Who,
    /// All, or the one of this name.
    Tags(String),
    CreateTag(TagRequest),
    DeleteTag(String),
    Archive(ArchiveRequest),
    Space(SpaceRequest),
    Search(SearchRequest),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Item {
    Change(Box<Change>),
    /// The bytes that follow are its patch.
    File(PathChange),
    Bytes(#[serde(serialize_with = "to_base64", deserialize_with = "from_base64")] Vec<u8>),
    Undone(Undone),
    Claim(Claim),
    Attached(Attached),
    Tag(Tag),
    /// It follows the last bytes of an archive.
    Archived(ArchiveSummary),
    Space(SpaceReport),
    Found(Found),
    /// Why events have paused.
    Offline(Problem),
    /// It shows whether the reader is still there.
    Heartbeat,
}

impl Item {
    pub fn tag(self) -> Option<Tag> {
        if let Self::Tag(tag) = self { Some(tag) } else { None }
    }

    pub fn undone(self) -> Option<Undone> {
        if let Self::Undone(undone) = self { Some(undone) } else { None }
    }
}

fn to_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    BASE64.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

pub type Emit<'a> = &'a mut dyn FnMut(Item) -> Result<(), Problem>;

impl Session {
    pub async fn query(&self, query: Query, emit: Emit<'_>) -> Result<(), Problem> {
        let (ticket, mut repository) = (self.ticket().await?, self.repository());
        let named = |name| ticket.on(TagRequest { name, at: None });
        match query {
            Query::Log(filter) => self.log(filter, emit).await,
            Query::Changes => match self.news_filter().await? {
                Some(filter) => self.log(filter, emit).await,
                None => Ok(()),
            },
            Query::Events { after, follow } => {
                self.events(EventsRequest { after, follow }, ticket.project_id, emit).await
            }
            Query::Show(request) => self.show(request, emit).await,
            Query::Undo(request) => emit(Item::Undone(self.answer(repository.undo(ticket.on(request)?).await).await?)),
            Query::Merge { fork, request } => {
                let fork = Self::new(self.server.clone(), &fork, drop);
                emit(Item::Undone(fork.answer(repository.merge(fork.ticket().await?.on(request)?).await).await?))
            }
            Query::Claims => {
                self.drain(repository.list_claims(ticket.on(Empty {})?).await, |one| emit(Item::Claim(one))).await
            }
            Query::Who => self.drain(repository.who(ticket.on(Empty {})?).await, |one| emit(Item::Attached(one))).await,
            Query::Tags(name) => self.drain(repository.list_tags(named(name)?).await, |one| emit(Item::Tag(one))).await,
            Query::CreateTag(request) => {
                emit(Item::Tag(self.answer(repository.create_tag(ticket.on(request)?).await).await?))
            }
            Query::DeleteTag(name) => emit(Item::Tag(self.answer(repository.delete_tag(named(name)?).await).await?)),
            Query::Space(request) => {
                emit(Item::Space(self.answer(repository.measure_space(ticket.on(request)?).await).await?))
            }
            Query::Search(request) => {
                emit(Item::Found(self.answer(repository.search(ticket.on(request)?).await).await?.into()))
            }
            Query::Archive(request) => {
                let each = |part: ArchivePart| {
                    emit(part.summary.map_or_else(|| Item::Bytes(part.data.into()), Item::Archived))
                };
                self.drain(repository.archive(ticket.on(request)?).await, each).await
            }
            Query::Diff(request) => {
                self.drain(repository.diff(ticket.on(request)?).await, |part| {
                    part.file
                        .map(Item::File)
                        .into_iter()
                        .chain([Item::Bytes(part.patch.into())])
                        .try_for_each(&mut *emit)
                })
                .await
            }
        }
    }

    async fn answer<T>(&self, reply: Result<tonic::Response<T>, tonic::Status>) -> Result<T, Problem> {
        self.checked(reply).await.map(tonic::Response::into_inner)
    }

    async fn log(&self, filter: LogRequest, emit: Emit<'_>) -> Result<(), Problem> {
        let reply = self.repository().log(self.ticket().await?.on(filter)?).await;
        self.drain(reply, |change| emit(Item::Change(Box::new(change)))).await
    }

    pub async fn number_if_given(&self, name: Option<ChangeName>) -> Result<Option<u64>, Problem> {
        let mut number = None;
        match name {
            Some(ChangeName::Tag(name)) => {
                let mut take = |item: Item| {
                    number = item.tag().map(|tag| tag.change);
                    Ok(())
                };
                self.query(Query::Tags(name), &mut take).await?;
            }
            Some(ChangeName::Number(given)) => number = Some(given),
            None => {}
        }
        Ok(number)
    }

    pub async fn add_message(&self, request: AddMessageRequest) -> Result<(), Problem> {
        self.checked(self.repository().add_message(self.ticket().await?.on(request)?).await).await.map(drop)
    }

    /// When following, it goes on from the last change through outages and new tickets.
    async fn events(&self, mut request: EventsRequest, project_id: String, emit: Emit<'_>) -> Result<(), Problem> {
        let mut is_offline = false;
        loop {
            let outcome = async {
                let ticket = self.ticket().await?;
                if ticket.project_id != project_id {
                    return Err(Problem::new(
                        Code::NotFound,
                        "the project was deleted and made again",
                        "follow the new one from its start, without --after",
                    ));
                }
                self.drain(self.repository().events(ticket.on(request)?).await, |batch| {
                    (request.after, is_offline) =
                        (batch.changes.last().map_or(request.after, |last| last.number), false);
                    batch
                        .changes
                        .into_iter()
                        .map(|change| Item::Change(Box::new(change)))
                        .chain([Item::Heartbeat])
                        .try_for_each(&mut *emit)
                })
                .await
            };
            match outcome.await {
                Err(problem) if request.follow && matches!(problem.code, Code::Unavailable | Code::Failed) => {
                    emit(if std::mem::replace(&mut is_offline, true) {
                        Item::Heartbeat
                    } else {
                        Item::Offline(problem)
                    })?;
                    tokio::time::sleep(RECONNECT_PAUSE).await;
                }
                Ok(()) if request.follow => {}
                ended => return ended,
            }
        }
    }

    async fn show(&self, request: ReadRequest, emit: Emit<'_>) -> Result<(), Problem> {
        let mut large = None;
        self.drain(self.repository().read_file(self.ticket().await?.on(request)?).await, |part| {
            large = Pointer::parse(&part.data).filter(|_| part.is_pointer);
            if large.is_some() { Ok(()) } else { emit(Item::Bytes(part.data.into())) }
        })
        .await?;
        let Some(pointer) = large else { return Ok(()) };
        let (http, mut hasher) = (api::client()?, ContentHasher::default());
        let link = api::batch(self, &http, Operation::Download, vec![pointer.into()])
            .await?
            .remove(&pointer)
            .and_then(|answer| answer.actions?.download);
        let link =
            link.ok_or_else(|| Problem::new(Code::NotFound, "its content is no longer kept", "use a later change"))?;
        let mut response =
            http.get(link.href).send().await.and_then(|response| response.error_for_status()).map_err(wire::lost)?;
        while let Some(piece) = response.chunk().await.map_err(wire::lost)? {
            hasher.update(&piece);
            emit(Item::Bytes(piece.into()))?;
        }
        if hasher.finish() == pointer {
            Ok(())
        } else {
            Err(wire::broken("what arrived is not the content that the pointer names"))
        }
    }
}
