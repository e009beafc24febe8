//! Control over gRPC.

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use tonic::{Request, Response, Status};
use ws_shared::proto::control_server::{self, ControlServer, SERVICE_NAME};
use ws_shared::proto::{
    AddWebhookRequest, CreateTokenRequest, CreatedToken, Empty, Location, Project, ProjectName, ProjectState,
    RevokeTokenRequest, SignInCode, SignInRequest, Token, Webhook,
};

use crate::access::Control;
use crate::doors::credentials::credential;
use crate::doors::failure;
use crate::doors::reply_stream::{self, ReplyStream};

pub fn routes(control: Arc<Control>) -> Router {
    Router::new().route_service(&format!("/{SERVICE_NAME}/{{method}}"), ControlServer::new(Service(control)))
}

struct Service(Arc<Control>);

type Reply<T> = Result<Response<T>, Status>;

fn reply<T>(result: Result<impl Into<T>>) -> Reply<T> {
    result.map(|value| Response::new(value.into())).map_err(failure::status)
}

impl Service {
    async fn open<T>(&self, request: Request<T>) -> Result<(Token, T), Status> {
        let (metadata, _, message) = request.into_parts();
        let caller = self.0.authenticate(&credential(&metadata.into_headers())?).await.map_err(failure::status)?;
        Ok((caller, message))
    }
}

#[tonic::async_trait]
impl control_server::Control for Service {
    type ListProjectsStream = ReplyStream<ProjectState>;
    type ListTokensStream = ReplyStream<Token>;
    type ListWebhooksStream = ReplyStream<Webhook>;

    async fn create_project(&self, request: Request<Project>) -> Reply<ProjectState> {
        let (caller, project) = self.open(request).await?;
        reply(self.0.create_project(&caller, project).await)
    }

    async fn get_project(&self, request: Request<ProjectName>) -> Reply<ProjectState> {
        let (caller, project) = self.open(request).await?;
        reply(self.0.reach(&caller, &project.name).await.map(|(record, _)| record))
    }

    async fn list_projects(&self, request: Request<Empty>) -> Reply<Self::ListProjectsStream> {
        let (control, (caller, _)) = (self.0.clone(), self.open(request).await?);
        Ok(reply_stream::spawn(|replies| async move { control.list_projects(&caller, replies).await }))
    }

    async fn set_project(&self, request: Request<Project>) -> Reply<ProjectState> {
        let (caller, project) = self.open(request).await?;
        reply(self.0.set_project(&caller, &project.name, &project.settings).await)
    }

    async fn delete_project(&self, request: Request<ProjectName>) -> Reply<Empty> {
        let (caller, project) = self.open(request).await?;
        reply(self.0.delete_project(&caller, &project.name).await.map(|()| Empty {}))
    }

    async fn create_token(&self, request: Request<CreateTokenRequest>) -> Reply<CreatedToken> {
        let (caller, wanted) = self.open(request).await?;
        reply(self.0.create_token(&caller, wanted).await)
    }

    async fn list_tokens(&self, request: Request<Empty>) -> Reply<Self::ListTokensStream> {
        let (control, (caller, _)) = (self.0.clone(), self.open(request).await?);
        Ok(reply_stream::spawn(|replies| async move { control.list_tokens(&caller, replies).await }))
    }

    async fn revoke_token(&self, request: Request<RevokeTokenRequest>) -> Reply<Token> {
        let (caller, wanted) = self.open(request).await?;
        reply(self.0.revoke_token(&caller, &wanted.token_or_id).await)
    }

    async fn identify(&self, request: Request<Empty>) -> Reply<Token> {
        Ok(Response::new(self.open(request).await?.0))
    }

    async fn locate(&self, request: Request<ProjectName>) -> Reply<Location> {
        let (caller, project) = self.open(request).await?;
        reply(self.0.locate(&caller, &project.name).await)
    }

    async fn create_sign_in_code(&self, request: Request<SignInRequest>) -> Reply<SignInCode> {
        let (caller, wanted) = self.open(request).await?;
        reply(self.0.create_sign_in_code(&caller, wanted.ttl_ms))
    }

    async fn add_webhook(&self, request: Request<AddWebhookRequest>) -> Reply<Webhook> {
        let (caller, wanted) = self.open(request).await?;
        reply(self.0.add_webhook(&caller, wanted).await)
    }

    async fn list_webhooks(&self, request: Request<ProjectName>) -> Reply<Self::ListWebhooksStream> {
        let (control, (caller, project)) = (self.0.clone(), self.open(request).await?);
        Ok(reply_stream::spawn(|replies| async move {
            for webhook in control.webhooks(&caller, &project.name).await? {
                replies.send(webhook).await?;
            }
            Ok(())
        }))
    }

    async fn remove_webhook(&self, request: Request<Webhook>) -> Reply<Empty> {
        let (caller, webhook) = self.open(request).await?;
        reply(self.0.remove_webhook(&caller, &webhook.project, &webhook.id).await.map(|()| Empty {}))
    }
}
