//! Follows the configuration files and the `.wasm` files that they name.
//!
//! It polls, through links, so an editor's rename and a mounted ConfigMap's switch look like any other change.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::{Duration, SystemTime},
};

use hodei_k8s_core::config::{keep_documents, read_documents};
use hodei_k8s_sandbox::locate;
use tokio::time::{Instant, sleep};

#[cfg(target_os = "linux")]
use super::file_writers::FileWriters;
use super::{
    Policies,
    files::{files_at, read_file, walk},
};
use crate::{Configuration, KubernetesConfig, runtime::blocking};

const POLL: Duration = Duration::from_millis(250);
/// How long the files must stay as they are before they are read. Fewer bytes than before may mean a write under way.
const QUIET: Duration = Duration::from_millis(500);
const QUIET_IF_SHRUNK: Duration = Duration::from_secs(3);
/// A file that never rests doesn't hold the others up for longer than this.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq)]
struct FileVersion {
    size: u64,
    modified: Option<SystemTime>,
    true_path: PathBuf,
    /// Only Linux says so.
    is_being_written: bool,
}

type FileVersions = BTreeMap<PathBuf, FileVersion>;

fn versions(path: &Path, config: &Configuration, note_folder: impl FnMut(&Path)) -> FileVersions {
    let sources: std::collections::HashSet<_> = config
        .plugins
        .iter()
        .filter(|plugin| plugin.namespace().is_none())
        .map(|plugin| &plugin.source)
        .collect();
    let code = sources.into_iter().filter_map(|source| locate(source, &config.provider).ok()?);
    let version = |file: PathBuf| {
        let metadata = fs::metadata(&file).ok()?;
        let (size, modified, true_path) =
            (metadata.len(), metadata.modified().ok(), fs::canonicalize(&file).ok()?);
        Some((file, FileVersion { size, modified, true_path, is_being_written: false }))
    };
    walk(path, note_folder).unwrap_or_default().into_iter().chain(code).filter_map(version).collect()
}

impl Policies {
    /// From now on follows the configuration at `path`.
    pub fn watch_files(self: &Arc<Self>, path: PathBuf) {
        self.host().tasks.spawn(follow(Arc::downgrade(self), path));
    }
}

async fn follow(policies: Weak<Policies>, path: PathBuf) {
    let mut reader = Reader::new(path);
    let (mut applied, mut seen) = (None::<FileVersions>, FileVersions::new());
    let (mut changed_at, mut waiting_since) = (Instant::now(), None);
    loop {
        sleep(POLL).await;
        let Some(policies) = policies.upgrade() else { return };
        let desired = policies.desired();
        let now;
        (now, reader) = blocking(move || (reader.look(&desired.config), reader)).await;
        if now != seen {
            (seen, changed_at) = (now, Instant::now());
        }
        if applied.as_ref() == Some(&seen) {
            waiting_since = None;
            continue;
        }
        let has_shrunk = applied
            .iter()
            .flatten()
            .any(|(file, before)| seen.get(file).is_none_or(|now| now.size < before.size));
        let is_quiet = changed_at.elapsed() >= if has_shrunk { QUIET_IF_SHRUNK } else { QUIET };
        if is_quiet || waiting_since.get_or_insert_with(Instant::now).elapsed() >= LONGEST_WAIT {
            let (versions, desired) = (seen.clone(), policies.desired());
            let read;
            (read, reader) =
                blocking(move || (reader.read_checked(&versions, &desired.config), reader)).await;
            let ((read, problems), is_unchanged) = read;
            if is_quiet && !is_unchanged {
                continue;
            }
            apply(&policies, read, problems);
            (applied, waiting_since) = (Some(seen.clone()), None);
        }
    }
}

fn apply(policies: &Arc<Policies>, read: Option<Read>, mut problems: Vec<String>) {
    let wanted = read.map(|Read { config: mut read, wrong }| {
        policies.replace_files(|config| {
            wrong.iter().for_each(|file| keep_documents(&mut read, config, file));
            (config.tenants, config.plugins, config.pools) = (read.tenants, read.plugins, read.pools)
        })
    });
    problems.extend(wanted.and_then(Result::err).map(|error| error.to_string()));
    let before = std::mem::replace(&mut policies.state.lock().file_problems, problems.clone());
    problems
        .iter()
        .filter(|problem| !before.contains(problem))
        .for_each(|problem| tracing::warn!("{problem}"));
    // Not awaited, so that one tenant's slow plugin doesn't hold up the next change.
    let own = policies.clone();
    policies.host().tasks.spawn(async move { own.reload(false).await });
}

/// What the files that are right say, and the others, which keep their last good content.
#[derive(Default)]
struct Read {
    config: Configuration,
    wrong: Vec<PathBuf>,
}

struct Reader {
    path: PathBuf,
    /// The Provider document as it was first read.
    provider: Option<(crate::ProviderId, KubernetesConfig)>,
    #[cfg(target_os = "linux")]
    writers: FileWriters,
}

impl Reader {
    fn new(path: PathBuf) -> Self {
        Self {
            path,
            provider: None,
            #[cfg(target_os = "linux")]
            writers: FileWriters::new(),
        }
    }

    /// The files as they are now. This blocks.
    #[cfg(target_os = "linux")]
    fn look(&mut self, config: &Configuration) -> FileVersions {
        let mut folders: std::collections::BTreeSet<_> =
            fs::canonicalize(&self.path).into_iter().filter(|it| it.is_dir()).collect();
        let mut all = versions(&self.path, config, |folder| folders.extend(fs::canonicalize(folder)));
        folders.extend(all.values().filter_map(|file| Some(file.true_path.parent()?.to_owned())));
        self.writers.follow(folders.iter().map(PathBuf::as_path));
        all.values_mut().for_each(|file| file.is_being_written = self.writers.is_writing(&file.true_path));
        all
    }

    #[cfg(not(target_os = "linux"))]
    fn look(&mut self, config: &Configuration) -> FileVersions {
        versions(&self.path, config, |_| ())
    }

    /// As [`Self::read`], and says whether the files still have these `versions`. If not, a writer may have begun meanwhile.
    fn read_checked(
        &mut self,
        versions: &FileVersions,
        config: &Configuration,
    ) -> ((Option<Read>, Vec<String>), bool) {
        (self.read(versions), self.look(config) == *versions)
    }

    /// The files, unless they can't be gone by at all, and what is wrong. This blocks.
    fn read(&mut self, versions: &FileVersions) -> (Option<Read>, Vec<String>) {
        let files = match files_at(&self.path) {
            Ok(files) => files,
            Err(problems) => return (None, problems.lines()),
        };
        let (mut read, mut problems) = (Read::default(), Vec::new());
        for file in files {
            if versions.get(&file).is_some_and(|version| version.is_being_written) {
                problems.push(format!(
                    "{} is still being written: its change takes effect once it is closed",
                    file.display()
                ));
                read.wrong.push(file);
                continue;
            }
            let check =
                |bytes: Vec<u8>| read_documents(&mut Configuration::default(), &file, &bytes).map(|_| bytes);
            match read_file(&file).and_then(check) {
                Ok(bytes) => {
                    if let Err(errors) = read_documents(&mut read.config, &file, &bytes) {
                        return (None, [problems, errors.lines()].concat());
                    }
                }
                Err(errors) => {
                    problems.extend(errors.lines());
                    read.wrong.push(file);
                }
            }
        }
        let provider = (read.config.id.clone(), read.config.provider.clone());
        let is_known = read.wrong.is_empty() || read.config.has_provider_document();
        if is_known && *self.provider.get_or_insert_with(|| provider.clone()) != provider {
            problems.push("the Provider document has changed, which takes effect at a restart".into());
        }
        (Some(read), problems)
    }
}

#[test]
fn a_file_that_is_begun_between_the_look_and_the_read_is_noticed() {
    let (folder, config) = (tempfile::TempDir::new().unwrap(), Configuration::default());
    let write = |name: &str| {
        let tenant = format!("{{apiVersion: hodei.io/v1alpha1, kind: Tenant, metadata: {{name: {name}}}}}");
        fs::write(folder.path().join(format!("{name}.yaml")), tenant).unwrap();
    };
    write("a");
    let mut reader = Reader::new(folder.path().into());
    let versions = reader.look(&config);
    assert!(reader.read_checked(&versions, &config).1);
    write("b");
    assert!(!reader.read_checked(&versions, &config).1);
}
