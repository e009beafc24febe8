//! A link that gives whoever first accepts it a token of their own.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use ws_shared::problem::{Code, Problem};
use ws_shared::proto::{CreateTokenRequest, CreatedToken, Grant, Token};
use ws_shared::{random, time};

use super::Control;
use super::signer::Claims;
use super::tokens::{PREFIX, hash, stored, token_id};
use crate::storage::database::TokenRequest;

pub const INVITATION_DAYS: u64 = 7;

#[derive(Serialize, Deserialize)]
pub struct Invitation {
    id: String,
    /// The id of the admin's token. The link ends with it.
    from: String,
    pub inviter: String,
    pub user: String,
    pub grant: Grant,
    expires: u64,
}

impl Claims for Invitation {
    const PURPOSE: &'static str = "invite1";

    fn expires(&self) -> u64 {
        self.expires
    }
}

fn spent(why: &str) -> Problem {
    Problem::new(Code::NotFound, format!("this invitation {why}"), "ask for a new one")
}

fn asking(user: &str, grant: Grant) -> CreateTokenRequest {
    CreateTokenRequest { user: user.into(), grants: vec![grant], ..CreateTokenRequest::default() }
}

impl Control {
    /// Returns the link's code.
    pub async fn invite(&self, caller: &Token, user: &str, grant: Grant) -> Result<String> {
        let grant = self.token_as_asked(caller, asking(user, grant)).await?.grants.remove(0);
        let (id, expires) = (random::hex::<16>()?, time::now() + INVITATION_DAYS * 24 * 3600 * 1000);
        self.signer.sign(&Invitation {
            id,
            from: caller.id.clone(),
            inviter: caller.user.clone(),
            user: user.into(),
            grant,
            expires,
        })
    }

    /// One that nobody has accepted.
    pub async fn open_invitation(&self, code: &str) -> Result<Invitation> {
        let invitation: Invitation = self.signer.verify(code).ok_or_else(|| spent("is not valid, or has expired"))?;
        match self.records.token_request(&hash(&invitation.id)).await? {
            Some(_) => Err(spent("was accepted already").into()),
            None => Ok(invitation),
        }
    }

    /// `attempt` is a secret of the one who accepts. With the same one, they get the same token again.
    pub async fn accept_invitation(&self, code: &str, attempt: &str) -> Result<CreatedToken> {
        let invitation: Invitation = self.signer.verify(code).ok_or_else(|| spent("is not valid, or has expired"))?;
        let inviter =
            self.token_by_id(&invitation.from).await.map_err(|_| spent("is from an admin whose token has ended"))?;
        let token = self.token_as_asked(&inviter, asking(&invitation.user, invitation.grant.clone())).await?;
        if token.grants != [invitation.grant] {
            return Err(spent("is to a project that was deleted").into());
        }
        let (key, secret_of) =
            (hash(&invitation.id), |salt: &str| format!("{PREFIX}{}", &hash(&format!("{salt} {attempt}"))[..48]));
        // It is dated so that it is kept for as long as the link lasts.
        let request = TokenRequest { salt: random::hex::<16>()?, fingerprint: String::new(), time: invitation.expires };
        self.records.add_requested_token(&key, &request, &stored(token, &secret_of(&request.salt))).await?;
        let secret = secret_of(&self.records.token_request(&key).await?.unwrap_or(request).salt);
        let found = self.records.token(&token_id(&secret)).await?.ok_or_else(|| spent("was accepted already"))?;
        Ok(CreatedToken { secret, token: Some(found.token) })
    }
}
