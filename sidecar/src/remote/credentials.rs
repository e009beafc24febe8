//! Which server to use, and with which token.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::{env, fs};

use serde::{Deserialize, Serialize};
use ws_shared::lfs::pointer::Pointer;
use ws_shared::local_server::{ADMIN_TOKEN_FILE, DEFAULT_ADDRESS, URL_FILE, default_data_folder, user_folders};
use ws_shared::problem::{Code, Problem};

/// No command that we start gets these.
pub const SECRET_VARIABLES: [&str; 2] = ["WS_TOKEN", "WS_TOKEN_FILE"];
const LOGIN_FORMAT: u32 = 1;

#[derive(Clone)]
pub struct Credentials {
    pub server: String,
    token: Option<String>,
    token_file: Option<PathBuf>,
    /// A variable that was meant to give the token, and is empty.
    empty: Option<&'static str>,
}

/// What `wsctl login` stored.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Logins {
    format: u32,
    /// The server of the last login.
    server: Option<String>,
    tokens: BTreeMap<String, String>,
}

pub(super) fn variable(name: &str) -> Option<String> {
    env::var_os(name).map(|value| value.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}

/// As after `NAME=$(a command that failed)`.
fn is_empty(name: &str) -> bool {
    env::var_os(name).is_some() && variable(name).is_none()
}

fn warn_of_empty(name: &str, instead: &str) {
    let hint = "check the command that set it, or unset it";
    writeln!(io::stderr(), "warning: {name} is set but empty, so this uses {instead}\nhint: {hint}").ok();
}

pub fn not_a_token() -> Problem {
    Problem::new(
        Code::Unauthenticated,
        "the token has characters that no token has",
        "give only the one line that `wsctl token create` printed",
    )
}

impl Credentials {
    pub fn find(server: Option<String>) -> Result<Self, Problem> {
        let server = match server.or_else(|| variable("WS_SERVER")) {
            Some(server) => server,
            None => {
                let usual = Logins::load()?.server.unwrap_or_else(|| DEFAULT_ADDRESS.to_owned());
                if is_empty("WS_SERVER") {
                    warn_of_empty("WS_SERVER", &usual);
                }
                usual
            }
        };
        if server.contains('@') {
            return Err(Problem::invalid(
                "the server's URL holds a user or password",
                "leave it out, and give the token in WS_TOKEN",
            ));
        }
        let server = server.trim().trim_end_matches('/');
        Ok(Self {
            server: if server.contains("://") { server.to_owned() } else { format!("http://{server}") },
            token: variable("WS_TOKEN"),
            token_file: variable("WS_TOKEN_FILE").and_then(|file| std::path::absolute(file).ok()),
            empty: SECRET_VARIABLES.into_iter().find(|name| is_empty(name)),
        })
    }

    /// A token from the environment is for one server, and goes to no other.
    pub fn for_origin(self, origin: &str) -> Self {
        let origin_of = |url: &str| reqwest::Url::parse(url).ok().map(|url| url.origin());
        if origin_of(origin).is_some() && origin_of(origin) == origin_of(&self.server) {
            self
        } else {
            Self { server: origin.to_owned(), token: None, token_file: None, empty: None }
        }
    }

    pub fn with_token(self, token: String) -> Self {
        Self { token: Some(token), ..self }
    }

    pub fn is_token_given(&self) -> bool {
        self.token.is_some() || self.token_file.is_some()
    }

    /// Files are read each time, so that a token can be rotated under a running sidecar.
    pub fn token(&self) -> Result<String, Problem> {
        let missing = |message, hint| Problem::new(Code::Unauthenticated, message, hint);
        let token = match (&self.token, &self.token_file) {
            (Some(token), _) => Some(token.clone()),
            (None, Some(file)) => {
                self.note_stand_in("the token in WS_TOKEN_FILE");
                Some(read_text(file).map_err(|error| {
                    let message = format!("cannot read WS_TOKEN_FILE, {}: {error}", file.display());
                    missing(message, "put a token in that file")
                })?)
            }
            (None, None) => {
                let login = Logins::load()?.tokens.remove(&self.server);
                let login = login.inspect(|_| self.note_stand_in("the token that `wsctl login` stored"));
                login.or_else(|| self.admin_token().inspect(|_| self.note_stand_in("the local server's admin token")))
            }
        };
        let cause = || self.empty.map(|name| format!(": {name} is set but empty")).unwrap_or_default();
        match token.filter(|token| !token.is_empty()) {
            Some(token) if token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(token),
            Some(_) => Err(not_a_token()),
            None => Err(missing(
                format!("there is no token for {}{}", self.server, cause()),
                "set WS_TOKEN or WS_TOKEN_FILE, run `wsctl login`, or start a local server with `wsd serve`",
            )),
        }
    }

    /// The token that stands in for an empty one may be another user's, and allow far more.
    fn note_stand_in(&self, source: &str) {
        static ONCE: Once = Once::new();
        if let Some(name) = self.empty {
            ONCE.call_once(|| warn_of_empty(name, source));
        }
    }

    fn admin_token(&self) -> Option<String> {
        let folders = variable("WSD_DATA").map(PathBuf::from).into_iter().chain(default_data_folder());
        let mut own = folders.filter(|data| {
            read_text(&data.join(URL_FILE)).is_ok_and(|urls| urls.lines().any(|url| url == self.server))
        });
        read_text(&own.next()?.join(ADMIN_TOKEN_FILE)).ok()
    }

    pub fn fingerprint(&self) -> String {
        self.token().map(|token| fingerprint(&token)).unwrap_or_default()
    }

    /// Returns where it was stored.
    pub fn store(&self) -> Result<PathBuf, Problem> {
        let mut logins = Logins { format: LOGIN_FORMAT, server: Some(self.server.clone()), ..Logins::load()? };
        logins.tokens.insert(self.server.clone(), self.token()?);
        let file =
            Logins::file().ok_or_else(|| Problem::failed("this user has no home folder", "use WS_TOKEN instead"))?;
        let write = || -> io::Result<()> {
            let folder = file.parent().unwrap_or(&file);
            fs::create_dir_all(folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(&serde_json::to_vec_pretty(&logins)?)?;
            Ok(draft.persist(&file).map(drop)?)
        };
        write().map_err(|error| {
            Problem::failed(format!("cannot write {}: {error}", file.display()), "use WS_TOKEN instead")
        })?;
        Ok(file)
    }
}

pub fn fingerprint(token: &str) -> String {
    hex::encode(&Pointer::of_bytes(format!("fingerprint {token}").as_bytes()).oid.0[..8])
}

pub(super) fn read_text(file: &Path) -> io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&fs::read(file)?).0.trim().to_owned())
}

impl Logins {
    fn file() -> Option<PathBuf> {
        user_folders().map(|folders| folders.config_dir().join("login.json"))
    }

    fn load() -> Result<Self, Problem> {
        let Some((file, Ok(bytes))) = Self::file().map(|file| (file.clone(), fs::read(file))) else {
            return Ok(Self::default());
        };
        match serde_json::from_slice::<Self>(&bytes) {
            Ok(logins) if logins.format <= LOGIN_FORMAT => Ok(logins),
            Ok(newer) => Err(Problem::failed(
                format!("{} has format {}, and this program reads format {LOGIN_FORMAT}", file.display(), newer.format),
                "upgrade wsctl",
            )),
            Err(_) => {
                Err(Problem::failed(format!("{} is damaged", file.display()), "remove it, and run `wsctl login` again"))
            }
        }
    }
}
