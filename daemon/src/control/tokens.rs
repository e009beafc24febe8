use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use sha2::{Digest, Sha256};
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{CreateTokenRequest, CreatedToken, Grant, MAX_LABEL_BYTES, Token, role};
use ws_shared::text::one_line;
use ws_shared::{random, time};

use super::Control;
use crate::reply_stream::Replies;
use crate::store::StoredToken;
use crate::ticket::only_for_admins;

const PREFIX: &str = "ws_";
const ID_DIGITS: usize = 16;
const MAX_GRANTS: usize = 1000;
/// How long a revocation made through another process can go unseen.
const TRUST_TIME: Duration = Duration::from_secs(2);
const NEW_TOKEN_HINT: &str =
    "get a new one with `wsctl token create`, and give it in WS_TOKEN, WS_TOKEN_FILE or `wsctl login`";

fn hash(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

fn unknown_token() -> Problem {
    Problem::new(
        Code::Unauthenticated,
        "the token is not valid: it is wrong, revoked or for another server",
        NEW_TOKEN_HINT,
    )
}

fn unexpired(stored: Option<StoredToken>) -> Result<Token, Problem> {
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

pub(super) fn require_admin(caller: &Token) -> Result<(), Problem> {
    if caller.admin { Ok(()) } else { Err(only_for_admins()) }
}

impl Control {
    pub async fn authenticate(&self, secret: &str) -> Result<Token> {
        let hash = hash(secret);
        let stored = self.records.token(&hash[..ID_DIGITS]).await?.filter(|stored| stored.hash == hash);
        Ok(unexpired(stored)?)
    }

    /// For a browser, whose signed cookie names the token.
    pub async fn token_by_id(&self, id: &str) -> Result<Token> {
        Ok(unexpired(self.records.token(id).await?)?)
    }

    /// Fails if the token behind a ticket was revoked.
    pub async fn require_live(&self, token_id: &str) -> Result<()> {
        if self.live_tokens.lock().get(token_id).is_some_and(|seen| seen.elapsed() < TRUST_TIME) {
            return Ok(());
        }
        let asked = Instant::now();
        self.records.token(token_id).await?.ok_or_else(unknown_token)?;
        let mut live = self.live_tokens.lock();
        if live.len() == live.capacity() {
            live.retain(|_, seen| seen.elapsed() < TRUST_TIME);
        }
        live.insert(token_id.to_owned(), asked);
        Ok(())
    }

    pub async fn create_admin_token(&self) -> Result<String> {
        Ok(self.issue(Token { user: "admin".into(), admin: true, ..Token::default() }).await?.secret)
    }

    pub async fn create_token(&self, caller: &Token, request: CreateTokenRequest) -> Result<CreatedToken> {
        require_admin(caller)?;
        let CreateTokenRequest { user, agent, grants: wanted, ttl_ms } = request;
        if user.trim().is_empty()
            || [&user, &agent].iter().any(|name| name.len() > MAX_LABEL_BYTES || one_line(name) != **name)
        {
            let hint = format!("give each as one line of at most {MAX_LABEL_BYTES} bytes; the user cannot be empty");
            return Err(Problem::invalid("that cannot be the name of a user or an agent", hint).into());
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
        let expires = ttl_ms.map(|ttl| time::now().saturating_add(ttl));
        self.issue(Token { user, agent, grants: grants.into_values().collect(), expires, ..Token::default() }).await
    }

    async fn issue(&self, token: Token) -> Result<CreatedToken> {
        let secret = format!("{PREFIX}{}", random::hex::<24>()?);
        let hash = hash(&secret);
        let token = Token { id: hash[..ID_DIGITS].to_owned(), created: time::now(), ..token };
        self.records.add_token(&StoredToken { token: token.clone(), hash }).await?;
        Ok(CreatedToken { secret, token: Some(token) })
    }

    pub(super) async fn list_tokens(&self, caller: &Token, replies: Replies<Token>) -> Result<()> {
        require_admin(caller)?;
        let mut last = None;
        loop {
            let page = self.records.tokens_after(last.take().as_deref()).await?;
            for StoredToken { token, .. } in page {
                last = Some(token.id.clone());
                replies.send(token).await?;
            }
            if last.is_none() {
                return Ok(());
            }
        }
    }

    /// An admin may revoke any token, and anyone their own.
    pub async fn revoke_token(&self, caller: &Token, token_or_id: &str) -> Result<Token> {
        let id = if token_or_id.starts_with(PREFIX) { &hash(token_or_id)[..ID_DIGITS] } else { token_or_id };
        if id != caller.id {
            require_admin(caller)?;
        }
        let unknown = || Problem::new(Code::NotFound, "there is no such token", "see the ids with `wsctl token list`");
        let stored = self.records.token(id).await?.ok_or_else(unknown)?;
        self.records.remove_token(id).await?;
        self.live_tokens.lock().remove(id);
        Ok(stored.token)
    }
}
