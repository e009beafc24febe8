//! Locking a folder, and listening for `wsctl` and the preloaded library in it.

use std::fs::{self, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use anyhow::Result;
use ws_preload::protocol::SOCKET as OPEN_SOCKET;
use ws_shared::path::STATE_FOLDER;
use ws_shared::problem::Problem;
use ws_shared::random;

use super::Message;
use super::caller::Caller;
use super::openers::Openers;
use super::protocol::{Request, SOCKET, VERSION};
use crate::folder::{Folder, abstract_socket, peer_user, short_path};

const MAX_REQUEST_BYTES: u64 = 64 << 20;

/// The right to sync a folder. The kernel takes it back when the process dies.
pub struct FolderLock {
    state: File,
    _lock: File,
    listener: Option<Listener>,
    /// With its abstract name, if it needs one.
    for_opens: Option<(Listener, String)>,
}

impl FolderLock {
    pub fn take(root: &Path) -> Result<Self> {
        let path = root.join(STATE_FOLDER);
        fs::create_dir(&path).or_else(|error| if path.exists() { Ok(()) } else { Err(error) })?;
        let state = OpenOptions::new().read(true).custom_flags(libc::O_DIRECTORY | libc::O_NOFOLLOW).open(&path)?;
        let lock = OpenOptions::new()
            .create(true)
            .append(true)
            .custom_flags(libc::O_NOFOLLOW)
            .open(short_path(&state, "lock"))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            let message = format!("another sidecar is already running in {}", root.display());
            return Err(Problem::failed(message, "use that one, or stop it with `wsctl detach` in the folder").into());
        }
        // For a folder that is also a Git checkout.
        File::create_new(short_path(&state, ".gitignore")).and_then(|mut file| file.write_all(b"*\n")).ok();
        Ok(Self { state, _lock: lock, listener: None, for_opens: None })
    }

    pub fn listen(&mut self, folder: &Folder, inbox: &Sender<Message>) -> Result<()> {
        // Some shared file systems hold no sockets. The other listener serves then.
        if let Some(listener) = self.listener.is_none().then(|| self.bind(SOCKET)).flatten() {
            folder.sharing.open_to_writers(&self.state, SOCKET)?;
            self.listener = Some(Listener::for_wsctl(listener, inbox, |_| true));
        }
        Ok(())
    }

    /// Whoever can read a pointer may ask for its content, so this socket is open to all who can reach it.
    pub fn listen_for_opens(&mut self, folder: &Folder, openers: &Openers) -> Result<()> {
        if self.for_opens.is_none() {
            let (listener, name, is_allowed): (_, _, Gate) = match self.bind(OPEN_SOCKET) {
                Some(listener) => {
                    fs::set_permissions(short_path(&self.state, OPEN_SOCKET), Permissions::from_mode(0o666))?;
                    (listener, String::new(), |_| true)
                }
                None => {
                    let name = format!("ws-on-open/{}", random::hex::<16>()?);
                    (UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?, name, is_ours)
                }
            };
            let openers = openers.clone();
            self.for_opens =
                Some((Listener::serve(listener, is_allowed, move |one| drop(openers.converse(one))), name));
        }
        Ok(folder.write_marker(self.for_opens.as_ref().map_or("", |(_, name)| name))?)
    }

    fn bind(&self, name: &str) -> Option<UnixListener> {
        let address = short_path(&self.state, name);
        fs::remove_file(&address).ok();
        UnixListener::bind(&address).ok()
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        for (name, was_bound) in
            [(SOCKET, self.listener.take().is_some()), (OPEN_SOCKET, self.for_opens.take().is_some())]
        {
            was_bound.then(|| fs::remove_file(short_path(&self.state, name)));
        }
    }
}

/// Whether to hear a connection.
type Gate = fn(&UnixStream) -> bool;

fn is_ours(stream: &UnixStream) -> bool {
    peer_user(stream).is_ok_and(|user| user == 0 || user == rustix::process::geteuid().as_raw())
}

pub struct Listener(Arc<UnixListener>);

impl Listener {
    /// Reachable even when the folder is gone. Anyone can connect, so only our own user is heard.
    pub fn beside(root: &Path, inbox: &Sender<Message>) -> Option<Self> {
        let listener = UnixListener::bind_addr(&abstract_socket(root).ok()?).ok()?;
        Some(Self::for_wsctl(listener, inbox, is_ours))
    }

    fn for_wsctl(listener: UnixListener, inbox: &Sender<Message>, is_allowed: Gate) -> Self {
        let inbox = inbox.clone();
        Self::serve(listener, is_allowed, move |stream| converse(stream, &inbox))
    }

    fn serve(listener: UnixListener, is_allowed: Gate, converse: impl Fn(UnixStream) + Clone + Send + 'static) -> Self {
        let listener = Arc::new(listener);
        let accepting = listener.clone();
        std::thread::spawn(move || {
            let is_open = |accepted: &io::Result<_>| {
                !accepted.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::InvalidInput)
            };
            for stream in accepting.incoming().take_while(is_open).flatten().filter(is_allowed) {
                let converse = converse.clone();
                std::thread::spawn(move || converse(stream));
            }
        });
        Self(listener)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        rustix::net::shutdown(&*self.0, rustix::net::Shutdown::Both).ok();
    }
}

fn converse(stream: UnixStream, inbox: &Sender<Message>) {
    let caller = Caller::new(stream);
    let (mut reader, mut line) = (BufReader::new(caller.stream()), Vec::new());
    while reader.by_ref().take(MAX_REQUEST_BYTES).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
        match serde_json::from_slice::<Request>(&std::mem::take(&mut line)) {
            Ok(request) if request.version <= VERSION => drop(inbox.send(Message::Request(caller.clone(), request))),
            _ => caller.fail(Problem::invalid(
                "this folder's sidecar does not know that request",
                "restart it with the same version as wsctl",
            )),
        }
    }
    inbox.send(Message::Hangup(caller.clone())).ok();
}
