//! Where a server on this machine keeps what a client on this machine may use.

use std::path::PathBuf;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7420";
pub const ADMIN_TOKEN_FILE: &str = "admin.token";
/// The server's URLs, one a line. The admin token is sent nowhere else.
pub const URL_FILE: &str = "server.url";

pub fn user_folders() -> Option<directories::ProjectDirs> {
    directories::ProjectDirs::from("", "", "workspaces")
}

pub fn default_data_folder() -> Option<PathBuf> {
    user_folders().map(|folders| folders.data_dir().to_owned())
}
