//! `wsctl mcp`. Each call runs `wsctl --json`, so a tool does exactly what its command does.

mod tools;

use std::path::PathBuf;
use std::process::Stdio;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio::io::{AsyncRead, AsyncReadExt};
use ws_shared::path::STATE_FOLDER;
use ws_shared::problem::Problem;

use tools::TOOLS;

const MAX_RESULT_BYTES: u64 = 256 * 1024;
const INSTRUCTIONS: &str = "This folder is shared with other people and agents. Edit its files as usual: they are saved \
    and merged by themselves. Hydrate a large file that reads as a three-line pointer. \
    Documents' text is in _workspace/text.";

struct Folder(PathBuf);

pub async fn serve(here: PathBuf) -> Result<(), Problem> {
    let ended = |error: &dyn std::fmt::Display| {
        Problem::failed(
            format!("the MCP session failed: {error}"),
            "this command is for an MCP client to start; see docs/mcp.md",
        )
    };
    // Results name paths from the folder's root, so arguments do too.
    let here = here.canonicalize().unwrap_or(here);
    let root = here.ancestors().find(|folder| folder.join(STATE_FOLDER).is_dir()).unwrap_or(&here);
    let session = Folder(root.to_owned()).serve(rmcp::transport::stdio()).await.map_err(|error| ended(&error))?;
    session.waiting().await.map(drop).map_err(|error| ended(&error))
}

/// Closing the pipe at the limit ends the command.
async fn limited(pipe: Option<impl AsyncRead + Unpin>) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(MAX_RESULT_BYTES + 1).read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}

impl Folder {
    async fn run(&self, arguments: Vec<String>) -> std::io::Result<CallToolResult> {
        let mut child = tokio::process::Command::new("/proc/self/exe")
            .arg0("wsctl")
            .args(["--json", "-C"])
            .arg(&self.0)
            .args(arguments)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let (result, remarks) = tokio::try_join!(limited(child.stdout.take()), limited(child.stderr.take()))?;
        let has_succeeded = child.wait().await?.success();
        let blocks = |parts: [&[u8]; 2]| {
            let given = parts.into_iter().filter(|part| !part.is_empty());
            given.map(|part| ContentBlock::text(String::from_utf8_lossy(part).trim_end())).collect()
        };
        Ok(if result.len() as u64 > MAX_RESULT_BYTES {
            CallToolResult::error(blocks([
                b"error: the result is larger than 256KiB",
                b"hint: ask for less, by path, range or limit",
            ]))
        } else if has_succeeded {
            CallToolResult::success(blocks([&result, &remarks]))
        } else {
            CallToolResult::error(blocks([&remarks, &result]))
        })
    }
}

impl ServerHandler for Folder {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("workspaces", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let describe = |tool: &tools::Tool| {
            Tool::new(tool.name, tool.description, tool.schema())
                .with_annotations(ToolAnnotations::new().read_only(tool.only_reads).open_world(false))
        };
        Ok(ListToolsResult::with_all_items(TOOLS.iter().map(describe).collect()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = TOOLS.iter().find(|tool| tool.name == call.name);
        let tool = tool.ok_or_else(|| ErrorData::invalid_params(format!("there is no tool '{}'", call.name), None))?;
        let failed = |error| CallToolResult::error(vec![ContentBlock::text(format!("error: {error}"))]);
        Ok(match tool.arguments(call.arguments.unwrap_or_default()) {
            // Dropping the call kills its child.
            Ok(arguments) => match context.ct.run_until_cancelled(self.run(arguments)).await {
                Some(ran) => ran.unwrap_or_else(|error| failed(error.to_string())),
                None => failed("the call was cancelled".into()),
            },
            Err(complaint) => failed(complaint),
        }
        .into())
    }
}
