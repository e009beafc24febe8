fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=proto");
    let descriptors = protox::compile(["workspaces.proto"], ["proto"])?;
    let mut builder = tonic_prost_build::configure().build_transport(false).bytes(".").btree_map(".");
    // These are also stored, as JSON: a field may be added but never renamed.
    for stored in [
        "Actor",
        "Change",
        "EditRange",
        "Grant",
        "Head",
        "Note",
        "LogRequest",
        "PathChange",
        "Project",
        "Token",
        "Usage",
        "DiffRequest",
        "ReadRequest",
        "Restore",
        "UndoRequest",
        "Undone",
        "Violation",
        "Webhook",
        "Description",
        "Caption",
        "SearchRequest",
        "Source",
        "Origin",
        "Merged",
        "Claim",
        "ClaimProof",
        "Attached",
        "Tag",
        "TagRequest",
        "MergeRequest",
        "ArchiveRequest",
        "ArchiveSummary",
        "SpaceRequest",
        "Space",
        "SpaceReport",
    ] {
        builder = builder.message_attribute(
            format!(".workspaces.v1.{stored}"),
            "#[derive(serde::Serialize, serde::Deserialize)] #[serde(default)]",
        );
    }
    builder
        .skip_debug(["CreatedToken", "Location", "RevokeTokenRequest", "SignInCode", "Webhook", "AddWebhookRequest"])
        .compile_fds(descriptors)?;
    Ok(())
}
