//! File events. They only say where to look: the disk is the truth.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use notify::event::{AccessKind, CreateKind, EventKind, EventKindMask, ModifyKind};
use notify::{Config, PathOp, RecommendedWatcher, RecursiveMode, Watcher as _};
use parking_lot::{Condvar, Mutex};
use ws_shared::path::inside;

use super::Folder;

pub const COOKIES: &str = "cookies";
const MAX_PENDING_PATHS: usize = 100_000;

/// What happened to a path, since it was last looked at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Touch {
    /// A writer closed it.
    pub closed: bool,
    /// It was written and has not been closed since.
    pub open: bool,
    /// It was created, removed, moved or given other permissions.
    pub other: bool,
}

#[derive(Default)]
pub struct Events {
    /// By path from the folder's root.
    pub touched: BTreeMap<Vec<u8>, Touch>,
    /// Some were lost.
    pub overflowed: bool,
}

#[derive(Default)]
struct Inbox {
    events: Events,
    cookies: VecDeque<OsString>,
}

pub struct Watcher {
    root: PathBuf,
    cookies: PathBuf,
    inbox: Arc<(Mutex<Inbox>, Condvar)>,
    inner: Mutex<Inner>,
}

struct Inner {
    notify: Option<RecommendedWatcher>,
    watched: BTreeMap<String, ()>,
    /// Why some folder has no watch.
    gap: Option<&'static str>,
}

impl Watcher {
    /// Calls `wake` when there is something new to take.
    pub fn start(folder: &Folder, wake: impl Fn() + Send + 'static) -> io::Result<Self> {
        let (root, cookies) = (folder.path().to_owned(), folder.private_folder(COOKIES)?);
        folder.sharing.open_to_writers(&folder.state, COOKIES)?;
        let inbox = Arc::<(Mutex<Inbox>, Condvar)>::default();
        let handler = {
            let (root, cookies, inbox, is_deaf) =
                (root.clone(), cookies.clone(), inbox.clone(), !folder.abilities.events);
            move |event: notify::Result<notify::Event>| {
                if !is_deaf && inbox.0.lock().file(&root, &cookies, event) {
                    wake();
                }
                inbox.1.notify_all();
            }
        };
        let config = Config::default()
            .with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE)
            .with_follow_symlinks(false);
        let mut notify = RecommendedWatcher::new(handler, config).ok();
        notify.take_if(|notify| notify.watch(&cookies, RecursiveMode::NonRecursive).is_err());
        let gap = notify.is_none().then_some("file events cannot be had (see the fs.inotify limits)");
        Ok(Self { root, cookies, inbox, inner: Mutex::new(Inner { notify, watched: BTreeMap::new(), gap }) })
    }

    pub fn watch(&self, folder: &str) {
        let inner = &mut *self.inner.lock();
        let Some(notify) = &mut inner.notify else { return };
        match notify.watch(&self.root.join(folder), RecursiveMode::NonRecursive) {
            Ok(()) => inner.watched.extend([(folder.to_owned(), ())]),
            Err(notify::Error { kind: notify::ErrorKind::MaxFilesWatch, .. }) => {
                inner.gap = Some("the limit on watches is reached (fs.inotify.max_user_watches)");
            }
            // It is gone or unreadable, which the scan sees too.
            Err(_) => {}
        }
    }

    /// Each call waits for the thread that reads events, so one for many folders is far quicker.
    pub fn watch_all(&self, folders: &[&str]) {
        let all = folders.iter().map(|folder| PathOp::watch_non_recursive(self.root.join(folder))).collect();
        let mut inner = self.inner.lock();
        if inner.notify.as_mut().is_some_and(|notify| notify.update_paths(all).is_ok()) {
            return inner.watched.extend(folders.iter().map(|folder| (folder.to_string(), ())));
        }
        drop(inner);
        folders.iter().for_each(|folder| self.watch(folder));
    }

    /// Also those inside it.
    pub fn unwatch(&self, folder: &str) {
        let inner = &mut *self.inner.lock();
        let Some(notify) = inner.notify.as_mut().filter(|_| inner.watched.contains_key(folder)) else { return };
        let all: Vec<_> =
            inside(&inner.watched, folder).map(|(path, ())| path.clone()).chain([folder.to_owned()]).collect();
        for path in all {
            notify.unwatch(&self.root.join(&path)).ok();
            inner.watched.remove(&path);
        }
    }

    pub fn gap(&self) -> Option<&'static str> {
        self.inner.lock().gap
    }

    /// Call it before a full scan, which tries every watch again.
    pub fn forget_gap(&self) {
        let inner = &mut *self.inner.lock();
        inner.gap.take_if(|_| inner.notify.is_some());
    }

    pub fn take(&self) -> Events {
        std::mem::take(&mut self.inbox.0.lock().events)
    }

    pub fn write_cookie(&self) -> Option<String> {
        write_cookie(&self.cookies)
    }

    /// Waits until the events of all that was written before the cookie are in. False if they did not come.
    pub fn await_cookie(&self, cookie: &str, patience: Duration) -> bool {
        let (deadline, mut inbox) = (Instant::now() + patience, self.inbox.0.lock());
        loop {
            if inbox.events.overflowed || inbox.cookies.iter().any(|seen| *seen == *cookie) {
                return true;
            } else if self.inbox.1.wait_until(&mut inbox, deadline).timed_out() {
                return false;
            }
        }
    }
}

/// Causes one event, which the kernel queues behind all earlier ones.
pub fn write_cookie(cookies: &Path) -> Option<String> {
    let name = ws_shared::random::hex::<8>().ok()?;
    File::create_new(cookies.join(&name)).and_then(|_| std::fs::remove_file(cookies.join(&name))).ok().map(|()| name)
}

impl Inbox {
    /// Returns whether this is the first thing to take.
    fn file(&mut self, root: &Path, cookies: &Path, event: notify::Result<notify::Event>) -> bool {
        let was_empty = self.events.touched.is_empty() && !self.events.overflowed;
        let Some(event) =
            event.ok().filter(|event| !event.need_rescan() && self.events.touched.len() < MAX_PENDING_PATHS)
        else {
            self.events.overflowed = true;
            return was_empty;
        };
        for path in &event.paths {
            if let Ok(cookie) = path.strip_prefix(cookies) {
                self.cookies.extend(event.kind.is_create().then(|| cookie.into()));
                self.cookies.drain(..self.cookies.len().saturating_sub(256));
            } else if let Ok(path) = path.strip_prefix(root) {
                let touch = self.events.touched.entry(path.as_os_str().as_bytes().to_vec()).or_default();
                match event.kind {
                    EventKind::Modify(ModifyKind::Data(_)) => touch.open = true,
                    EventKind::Access(AccessKind::Close(_)) => (touch.closed, touch.open) = (true, false),
                    EventKind::Create(CreateKind::File) | EventKind::Modify(ModifyKind::Metadata(_)) => {
                        touch.other = true
                    }
                    // Another file has the name now, so what was known of its writer is void.
                    _ => *touch = Touch { closed: true, open: false, other: true },
                }
            }
        }
        was_empty && !self.events.touched.is_empty()
    }
}
