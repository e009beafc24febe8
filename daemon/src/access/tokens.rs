use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use sha2::{Digest, Sha256};
use ws_shared::path_rules::RootGlobs;
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{CreateTokenRequest, CreatedToken, Grant, MAX_LABEL_BYTES, Token, role};
use ws_shared::text::one_line;
use ws_shared::{random, time};

use super::Control;
use super::projects::check_name;
use super::ticket::{only_for_admins, require_within};
use crate::storage::database::StoredToken;
use crate::support::streams::Sink;

pub(super) const PREFIX: &str = "ws_";
const ID_DIGITS: usize = 16;
const SHORTEST_SECRET: usize = 32;
/// The end of the year 9999, the last time that can be written.
const LAST_TIME: u64 = 253_402_300_799_000;
const MAX_GRANTS: usize = 1000;
/// How long a revocation made through another process can go unseen.
pub(super) const TRUST_TIME: Duration = Duration::from_secs(2);
const USE_PRECISION: Duration = Duration::from_secs(60);
const NOTING_TIME: Duration = Duration::from_millis(100);
const NEW_TOKEN_HINT: &str =
    "get a new one with `wsctl token create`, and give it in WS_TOKEN, WS_TOKEN_FILE or `wsctl login`";

pub(super) fn hash(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

pub fn token_id(secret: &str) -> String {
    hash(secret)[..ID_DIGITS].to_owned()
}

pub(super) fn stored(token: Token, secret: &str) -> StoredToken {
    StoredToken { token: Token { id: token_id(secret), created: time::now(), ..token }, hash: hash(secret) }
}

fn first_admin() -> Token {
    Token { user: "admin".into(), admin: true, ..Token::default() }
}

fn unknown_token() -> Problem {
    Problem::new(
        Code::Unauthenticated,
        "the token is not valid: it is wrong, revoked or for another server",
        NEW_TOKEN_HINT,
    )
}

pub(super) fn unexpired(stored: Option<StoredToken>) -> Result<Token, Problem> {
    let token = stored.ok_or_else(unknown_token)?.token;
    match token.expires.filter(|expires| *expires <= time::now()) {
        Some(expired) => Err(Problem::new(
            Code::Unauthenticated,
            format!("the token expired at {}", time::rfc3339(expired)),
            NEW_TOKEN_HINT,
        )),
        None => Ok(token),
    }
}

fn require_admin(caller: &Token) -> Result<&str, Problem> {
    caller.admin_scope().ok_or_else(only_for_admins)
}

pub(super) fn require_admin_of(caller: &Token, name: &str) -> Result<(), Problem> {
    require_within(require_admin(caller)?, name)
}

/// An admin manages the tokens that reach nothing outside its names, and anyone their own.
fn manages(caller: &Token, token: &Token) -> bool {
    let mut reached = token.grants.iter().map(|grant| grant.project.as_str()).chain(token.admin_scope());
    caller.id == token.id || caller.admin_scope().is_some() && reached.all(|name| caller.administers(name))
}

impl Control {
    pub async fn authenticate(&self, secret: &str) -> Result<Token> {
        let hash = hash(secret);
        let stored = self.records.token(&hash[..ID_DIGITS]).await?.filter(|stored| stored.hash == hash);
        Ok(self.note_use(unexpired(stored)?).await)
    }

    /// For a browser, whose signed cookie names the token.
    pub async fn token_by_id(&self, id: &str) -> Result<Token> {
        Ok(self.note_use(unexpired(self.records.token(id).await?)?).await)
    }

    /// Reading must work on a database that is full, or slow to write, too.
    async fn note_use(&self, token: Token) -> Token {
        let (records, id, now) = (self.records.clone(), token.id.clone(), time::now());
        if token.last_used.is_none_or(|last| now.saturating_sub(last) >= time::millis(USE_PRECISION)) {
            let noting = tokio::spawn(async move { records.note_token_used(&id, now).await });
            tokio::time::timeout(NOTING_TIME, noting).await.ok();
        }
        token
    }

    /// Fails if the token behind a ticket or a link was revoked, or has expired.
    pub async fn require_live(&self, token_id: &str) -> Result<()> {
        if self.live_tokens.lock().get(token_id).is_some_and(|seen| seen.elapsed() < TRUST_TIME) {
            return Ok(());
        }
        let asked = Instant::now();
        self.token_by_id(token_id).await?;
        let mut live = self.live_tokens.lock();
        if live.len() == live.capacity() {
            live.retain(|_, seen| seen.elapsed() < TRUST_TIME);
        }
        live.insert(token_id.to_owned(), asked);
        Ok(())
    }

    pub async fn create_admin_token(&self) -> Result<String> {
        Ok(self.issue(first_admin()).await?.secret)
    }

    /// Makes the operator's own secret an admin token, unless it is one.
    pub async fn adopt_admin_token(&self, file: &Path) -> Result<()> {
        let unusable = |why: String| {
            let hint = format!(
                "put one line of at least {SHORTEST_SECRET} random characters in it, as from `openssl rand -hex 24`"
            );
            Problem::invalid(format!("cannot take the admin token from {}: {why}", file.display()), hint)
        };
        let bytes = std::fs::read(file).map_err(|error| unusable(error.to_string()))?;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let secret = text.trim();
        // Basic authentication ends the user's name at a colon.
        if secret.len() < SHORTEST_SECRET || !secret.bytes().all(|byte| byte.is_ascii_graphic() && byte != b':') {
            return Err(unusable("it is too short, or has spaces, colons or special characters".into()).into());
        }
        if self.authenticate(secret).await.is_err() {
            // RACE: another copy of control may add it first.
            let added = self.records.add_token(&stored(first_admin(), secret)).await;
            self.authenticate(secret).await.map(drop).or(added)?;
        }
        Ok(())
    }

    pub async fn create_token(&self, caller: &Token, request: CreateTokenRequest) -> Result<CreatedToken> {
        self.issue(self.token_as_asked(caller, request).await?).await
    }

    pub(super) async fn token_as_asked(&self, caller: &Token, request: CreateTokenRequest) -> Result<Token> {
        require_admin(caller)?;
        let CreateTokenRequest { user, agent, grants: wanted, ttl_ms, admin_prefix, paths } = request;
        RootGlobs::new(&paths)?;
        if !paths.is_empty() && (admin_prefix.is_some() || wanted.iter().all(|grant| grant.role == role::READ)) {
            let hint = "give paths to a token that may write some projects; they limit writing, not reading";
            return Err(
                Problem::invalid("neither an admin token nor a read-only one can be limited to paths", hint).into()
            );
        }
        if user.trim().is_empty()
            || [&user, &agent].iter().any(|name| name.len() > MAX_LABEL_BYTES || one_line(name) != **name)
        {
            let hint = format!("give each as one line of at most {MAX_LABEL_BYTES} bytes; the user cannot be empty");
            return Err(Problem::invalid("that cannot be the name of a user or an agent", hint).into());
        }
        let expires = ttl_ms.map(|ttl| time::now().saturating_add(ttl).min(LAST_TIME));
        // An admin whose time is limited cannot make itself a longer one.
        let expires = expires.into_iter().chain(caller.expires).min();
        if let Some(admin_prefix) = admin_prefix {
            require_admin_of(caller, &admin_prefix)?;
            if !wanted.is_empty() || check_name(&format!("{admin_prefix}a")).is_err() {
                let hint = "give the start of projects' names, as in team-, and name no project";
                return Err(Problem::invalid("an admin token is limited only by a prefix of names", hint).into());
            }
            return Ok(Token {
                user,
                agent,
                admin: admin_prefix.is_empty(),
                admin_prefix,
                expires,
                ..Token::default()
            });
        }
        if !(1..=MAX_GRANTS).contains(&wanted.len()) {
            return Err(Problem::invalid(
                format!("a token covers 1 to {MAX_GRANTS} projects"),
                "name each with --project",
            )
            .into());
        }
        let mut grants = BTreeMap::new();
        for grant in wanted {
            if !matches!(grant.role.as_str(), role::READ | role::WRITE) {
                return Err(Problem::invalid(format!("there is no role '{}'", grant.role), "use read or write").into());
            }
            let project_id = self.reach(caller, &grant.project).await?.0.project.value.id;
            grants.insert(grant.project.clone(), Grant { project_id, ..grant });
        }
        Ok(Token { user, agent, grants: grants.into_values().collect(), expires, paths, ..Token::default() })
    }

    async fn issue(&self, token: Token) -> Result<CreatedToken> {
        let secret = format!("{PREFIX}{}", random::hex::<24>()?);
        let stored = stored(token, &secret);
        self.records.add_token(&stored).await?;
        Ok(CreatedToken { secret, token: Some(stored.token) })
    }

    /// Some of the tokens that the caller manages, perhaps none, and the id to go on after.
    pub async fn token_page(
        &self,
        caller: &Token,
        after: Option<&str>,
        limit: usize,
    ) -> Result<(Vec<Token>, Option<String>)> {
        require_admin(caller)?;
        let scanned = self.records.tokens_after(after).await?;
        let mut next = scanned.last().map(|last| last.token.id.clone());
        let mut page: Vec<_> =
            scanned.into_iter().map(|one| one.token).filter(|token| manages(caller, token)).collect();
        if page.len() > limit {
            page.truncate(limit);
            next = page.last().map(|token| token.id.clone());
        } else if next.is_some() && self.records.tokens_after(next.as_deref()).await?.is_empty() {
            next = None;
        }
        Ok((page, next))
    }

    pub async fn list_tokens(&self, caller: &Token, replies: impl Sink<Token>) -> Result<()> {
        let mut after = None;
        loop {
            let page;
            (page, after) = self.token_page(caller, after.as_deref(), usize::MAX).await?;
            for token in page {
                replies.send(token).await?;
            }
            if after.is_none() {
                return Ok(());
            }
        }
    }

    pub async fn managed_token(&self, caller: &Token, token_or_id: &str) -> Result<Token> {
        let id = if token_or_id.len() == ID_DIGITS { token_or_id.to_owned() } else { token_id(token_or_id) };
        if id != caller.id {
            require_admin(caller)?;
        }
        let unknown = || Problem::new(Code::NotFound, "there is no such token", "see the ids with `wsctl token list`");
        let found = self.records.token(&id).await?.map(|stored| stored.token);
        Ok(found.filter(|token| manages(caller, token)).ok_or_else(unknown)?)
    }

    pub async fn revoke_token(&self, caller: &Token, token_or_id: &str) -> Result<Token> {
        let token = self.managed_token(caller, token_or_id).await?;
        self.records.remove_token(&token.id).await?;
        self.live_tokens.lock().remove(&token.id);
        Ok(token)
    }
}
