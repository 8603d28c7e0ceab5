//! A value that follows the files that it is made of.

use std::{path::PathBuf, sync::Arc, time::Duration};

use parking_lot::Mutex;

const POLL: Duration = Duration::from_secs(1);

pub(crate) struct Followed<T>(Mutex<T>);

fn read(files: &[PathBuf]) -> Result<Vec<Vec<u8>>, String> {
    let read = |path: &PathBuf| {
        std::fs::read(path).map_err(|error| format!("can't read {}: {error}", path.display()))
    };
    files.iter().map(read).collect()
}

impl<T: Clone + Send + 'static> Followed<T> {
    /// `make` is given the files' contents, now and after each change. If it fails later, the last good `what` stays.
    pub fn load(
        what: &'static str,
        files: Vec<PathBuf>,
        make: impl Fn(&[Vec<u8>]) -> Result<T, String> + Send + 'static,
    ) -> Result<Arc<Self>, String> {
        let first = read(&files)?;
        let followed = Arc::new(Self(Mutex::new(make(&first)?)));
        let (weak, mut last) = (Arc::downgrade(&followed), Ok(first));
        std::thread::spawn(move || {
            while let Some(followed) = weak.upgrade() {
                let now = read(&files);
                if now != last {
                    match now.clone().and_then(|contents| make(&contents)) {
                        Ok(new) => *followed.0.lock() = new,
                        Err(why) => tracing::warn!("the last good {what} stays: {why}"),
                    }
                    last = now;
                }
                std::thread::sleep(POLL);
            }
        });
        Ok(followed)
    }

    pub fn get(&self) -> T {
        self.0.lock().clone()
    }
}
