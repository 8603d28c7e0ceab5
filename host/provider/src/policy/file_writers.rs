//! Tells which files a writer has begun and hasn't closed, since one that pauses may have left whole documents so far.

use std::{
    collections::HashMap,
    mem::MaybeUninit,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

/// A file counts as finished after this long without a write. Some changes, such as `truncate`, are followed by no close.
const LONGEST_PAUSE: Duration = Duration::from_mins(10);

pub(super) struct FileWriters {
    /// `None` if the system's limit on these is used up.
    inotify: Option<OwnedFd>,
    folders: HashMap<i32, PathBuf>,
    last_writes: HashMap<PathBuf, Instant>,
}

impl FileWriters {
    pub fn new() -> Self {
        let inotify = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).inspect_err(|error| {
            tracing::warn!("a file may be read before its writer has closed it: {error}")
        });
        Self { inotify: inotify.ok(), folders: HashMap::new(), last_writes: HashMap::new() }
    }

    /// Takes in what has happened since the last call, and from now on follows the files in these `folders` too.
    pub fn follow<'a>(&mut self, folders: impl Iterator<Item = &'a Path>) {
        let Some(inotify) = &self.inotify else { return };
        let ends = WatchFlags::CLOSE_WRITE | WatchFlags::MOVE | WatchFlags::DELETE;
        let watch = |folder: &Path| {
            Some((inotify::add_watch(inotify, folder, WatchFlags::MODIFY | ends).ok()?, folder.to_owned()))
        };
        self.folders.extend(folders.filter_map(watch));
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(inotify, &mut buffer);
        while let Ok(event) = events.next() {
            let name = event.file_name().map(|name| name.to_string_lossy());
            match self.folders.get(&event.wd()).zip(name).map(|(folder, name)| folder.join(&*name)) {
                Some(file) if event.events().contains(ReadFlags::MODIFY) => {
                    _ = self.last_writes.insert(file, Instant::now())
                }
                Some(file) => _ = self.last_writes.remove(&file),
                None if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => self.last_writes.clear(),
                None if event.events().contains(ReadFlags::IGNORED) => _ = self.folders.remove(&event.wd()),
                None => {}
            }
        }
        self.last_writes.retain(|_, at| at.elapsed() < LONGEST_PAUSE);
    }

    /// Whether the file with this true path was being written at the last call of `follow`.
    pub fn is_writing(&self, file: &Path) -> bool {
        self.last_writes.contains_key(file)
    }
}
