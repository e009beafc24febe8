//! Clients that speak gRPC from this process, where a sidecar for each would cost more than the server under test.

use std::collections::BTreeMap;
use std::convert::Infallible;

use anyhow::{Context, Result, bail};
use futures_util::TryStreamExt;
use ws_shared::git::commit::NewCommit;
use ws_shared::git::{Kind, Memory, Mode, Overlay, Version, update};
use ws_shared::path::WsPath;
use ws_shared::proto::submit_reply::Outcome;
use ws_shared::proto::{
    CompactRequest, CreateTokenRequest, FetchRequest, Grant, Head, PACK_PIECE, Project, SubmitHeader, SubmitPart, role,
};
use ws_sidecar::remote::credentials::Credentials;
use ws_sidecar::remote::{Server, Session};
use ws_tests::harness::World;

use crate::trees::{edit_of, path_of, text_of};

pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Runtime::new().unwrap()
}

fn connect(url: &str, token: &str) -> Result<Server> {
    Ok(Server::new(Credentials::find(Some(url.to_owned()))?.with_token(token.trim().to_owned()))?)
}

pub struct Admin(Server);

impl Admin {
    /// Call it inside a runtime.
    pub fn of(world: &World) -> Result<Self> {
        connect(&world.url(), &std::fs::read_to_string(world.data().join("admin.token"))?).map(Self)
    }

    pub async fn create(&self, project: &str) -> Result<()> {
        let project = Project { name: project.into(), kind: "project".into(), ..Project::default() };
        self.0.control().create_project(self.0.with_token(project)?).await?;
        Ok(())
    }

    /// With a token and a connection of its own.
    pub async fn session(&self, project: &str) -> Result<Session> {
        let grants = vec![Grant { project: project.into(), role: role::WRITE.into(), ..Grant::default() }];
        let request = self.0.with_token(CreateTokenRequest { user: "raw".into(), grants, ..Default::default() })?;
        let token = self.0.control().create_token(request).await?.into_inner().secret;
        Ok(Session::new(connect(&self.0.credentials.server, &token)?, project, drop))
    }
}

/// Follows a project from its start as a sidecar does, and tells of each head's number. It ends only by failing.
pub async fn watch(session: Session, mut on_change: impl FnMut(u64)) -> Result<Infallible> {
    let mut head = Head::default();
    loop {
        let ticket = session.ticket().await?;
        let request =
            ticket.on(FetchRequest { since: Some(head.position(&ticket.project_id)), ..FetchRequest::default() })?;
        let mut updates = session.repository().watch(request).await?.into_inner();
        while let Some(update) = updates.message().await? {
            head = update.head.unwrap_or(head);
            on_change(head.change);
        }
    }
}

/// A project's only writer.
pub struct Writer {
    session: Session,
    pub head: Head,
    trees: Memory,
    edited: BTreeMap<usize, String>,
    files: usize,
    edits: usize,
}

impl Writer {
    /// Its first change is the seeded tree.
    pub async fn import(session: Session, files: usize) -> Result<Self> {
        let (head, trees, edited) = Default::default();
        let mut writer = Self { session, head, trees, edited, files, edits: 0 };
        writer.save((0..files).map(|number| (number, text_of(number))).collect()).await?;
        Ok(writer)
    }

    /// Appends one line to one file.
    pub async fn edit(&mut self) -> Result<()> {
        let (number, line) = edit_of(self.edits, self.files);
        let text = self.edited.entry(number).or_insert_with(|| text_of(number));
        *text += &line;
        self.edits += 1;
        let files = vec![(number, text.clone())];
        self.save(files).await
    }

    async fn save(&mut self, files: Vec<(usize, String)>) -> Result<()> {
        // A compaction moves the head too, so a lone writer can be stale.
        loop {
            let ticket = self.session.ticket().await?;
            let (commit, mut objects) = self.commit(&files, &ticket.access.actor)?;
            let mut header = Some(SubmitHeader {
                base: Some(self.head.position(&ticket.project_id)),
                commit,
                session: "bench".into(),
                unit: format!("{:032x}", fastrand::u128(..)),
                message: "Save".into(),
                ..SubmitHeader::default()
            });
            let part = |piece: &[u8]| SubmitPart { header: header.take(), pack: piece.to_vec().into() };
            let parts: Vec<_> = objects.write_pack(Vec::new())?.chunks(PACK_PIECE).map(part).collect();
            let replies = self.session.repository().submit(ticket.on(tokio_stream::iter(parts))?).await?.into_inner();
            match replies.try_collect::<Vec<_>>().await?.pop().and_then(|reply| reply.outcome) {
                Some(Outcome::Stale(update)) => self.head = update.head.context("no head")?,
                Some(Outcome::Accepted(accepted)) => {
                    self.head = accepted.head.context("no head")?;
                    objects.0.retain(|_, (kind, _)| *kind == Kind::Tree);
                    self.trees.0.extend(objects.0);
                    if accepted.compaction_due {
                        self.session
                            .repository()
                            .compact(ticket.on(CompactRequest { when_due: true, all: false })?)
                            .await?;
                    }
                    return Ok(());
                }
                other => bail!("the submit was answered with {other:?}"),
            }
        }
    }

    fn commit(&self, files: &[(usize, String)], actor: &ws_shared::proto::Actor) -> Result<(String, Memory)> {
        let (mut objects, mut edits) = (Overlay::on(&self.trees), BTreeMap::new());
        for (number, text) in files {
            let id = objects.new.write(Kind::Blob, text.clone().into())?;
            edits.insert(WsPath::new(&path_of(*number))?, Some(Version { mode: Mode::File, id }));
        }
        let tree = update::apply(&mut objects, self.head.tree_id()?, &edits)?;
        let (parent, time) = (self.head.commit_id()?, ws_shared::time::now());
        let commit = NewCommit { tree, parent, actor, session: "bench", time, message: "Save", notes: &[] };
        Ok((objects.new.write(Kind::Commit, commit.encode())?.to_string(), objects.new))
    }
}
