//! `wsctl webhook`.

use clap::Subcommand;
use futures_util::TryStreamExt;
use serde_json::{Value, json};
use ws_shared::change_name::ChangeName;
use ws_shared::problem::Problem;
use ws_shared::proto::{AddWebhookRequest, ProjectName, Webhook};
use ws_shared::text::one_line;

use super::output::{self, Output, heading, table};
use crate::remote::{Server, Session};

#[derive(Subcommand)]
pub enum WebhookCommand {
    /// Have each change posted to a URL, and print the secret that signs them. It cannot be shown again
    Add {
        project: String,
        url: String,
        /// Start after this change [default: the head]
        #[arg(long, value_name = "CHANGE")]
        after: Option<ChangeName>,
    },
    /// Show how far each has got, and why it is stuck
    List { project: String },
    /// Stop one
    Remove { project: String, id: String },
}

pub async fn webhook(output: Output, server: Server, command: WebhookCommand) -> Result<(), Problem> {
    let (mut control, failed) = (server.control(), |status| server.problem(status));
    match command {
        WebhookCommand::Add { project, url, after } => {
            let after = Session::new(server.clone(), &project, drop).number_if_given(after).await?;
            let webhook = control
                .add_webhook(server.with_token(AddWebhookRequest { project, url, after })?)
                .await
                .map_err(failed)?
                .into_inner();
            let mut shown = webhook_json(&webhook);
            shown["secret"] = webhook.secret.clone().into();
            output.show(&shown, |_| {
                output::warn(&format!("Added webhook {}. Its secret is:", webhook.id));
                webhook.secret
            });
        }
        WebhookCommand::List { project } => {
            let reply =
                control.list_webhooks(server.with_token(ProjectName { name: project })?).await.map_err(failed)?;
            let all: Vec<_> = reply.into_inner().try_collect().await.map_err(failed)?;
            let row = |one: &Webhook| {
                vec![
                    one.id.clone(),
                    one_line(&one.url).into(),
                    one.delivered.to_string(),
                    one_line(&one.failure).into(),
                ]
            };
            output.show(&all.iter().map(webhook_json).collect::<Vec<_>>(), |_| {
                table(heading("ID URL DELIVERED FAILURE").chain(all.iter().map(row)))
            });
        }
        WebhookCommand::Remove { project, id } => {
            control
                .remove_webhook(server.with_token(Webhook { project, id: id.clone(), ..Webhook::default() })?)
                .await
                .map_err(failed)?;
            output.show(&json!({"removed": id}), |_| format!("Removed webhook {id}"));
        }
    }
    Ok(())
}

fn webhook_json(webhook: &Webhook) -> Value {
    let failure = Some(&webhook.failure).filter(|failure| !failure.is_empty());
    json!({
        "id": webhook.id,
        "project": webhook.project,
        "url": webhook.url,
        "delivered": webhook.delivered,
        "failure": failure,
        "public_only": webhook.public_only,
    })
}
