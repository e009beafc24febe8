use anyhow::Result;
use ws_shared::problem::Problem;

use crate::app::health::Health;
use crate::app::listen::{self, Callers, Port};
use crate::app::operate;
use crate::storage::Locations;
use crate::workers::parser::{self, Parser};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    locations: Locations,
    /// Serve /healthz, /readyz and /metrics here
    #[arg(long, env = "WSD_HEALTH_LISTEN", value_name = "ADDRESS")]
    health_listen: Option<String>,
    #[command(flatten)]
    parsing: parser::Options,
}

pub async fn run(options: Options) -> Result<()> {
    let (_data, storage) = operate::open(&options.locations).await?;
    let parser = Parser::new(storage.clone(), options.parsing)?;
    if parser.workers == 0 {
        return Err(
            Problem::invalid("with 0 parsers there is nothing to do", "leave out --parsers and WSD_PARSERS").into()
        );
    }
    let health = Health::of_cell(&storage)?;
    tracing::info!("parsing up to {} documents at once", parser.workers);
    tokio::spawn(parser.run());
    let Some(address) = options.health_listen else {
        listen::stop_signal()?.await;
        return Ok(());
    };
    let port = Port::open(listen::Options::without_draining(address)).await?;
    port.serve(axum::Router::new(), health, Callers::OtherRoles).await
}
