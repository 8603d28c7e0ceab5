//! `--file LOCAL:PATH`.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    str::FromStr,
};

use hodei_k8s::{File, IndexMap};
use walkdir::WalkDir;

use crate::failure::{Failure, Result};

/// A local file or folder, and where the job is to find it.
#[derive(Clone)]
pub struct Upload {
    local: PathBuf,
    path: String,
}

impl FromStr for Upload {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let (local, path) = text
            .rsplit_once(':')
            .filter(|(local, path)| !local.is_empty() && path.starts_with('/'))
            .ok_or("write LOCAL:PATH, as in run.sh:/job/run.sh")?;
        Ok(Self { local: local.into(), path: path.into() })
    }
}

/// One byte past the limit is enough to refuse it.
fn read(path: &Path) -> io::Result<File> {
    let (opened, mut file) = (fs::File::open(path)?, File::new(""));
    #[cfg(unix)]
    {
        file.executable =
            std::os::unix::fs::PermissionsExt::mode(&opened.metadata()?.permissions()) & 0o100 != 0;
    }
    opened.take(File::MAX_BYTES as u64 + 1).read_to_end(&mut file.content)?;
    Ok(file)
}

impl Upload {
    pub fn add_to(&self, files: &mut IndexMap<String, File>) -> Result {
        let refuse =
            |why: &dyn std::fmt::Display| Failure::said(format!("--file {}: {why}", self.local.display()));
        let before = files.len();
        for entry in WalkDir::new(&self.local).follow_links(true).sort_by_file_name() {
            let entry = entry.map_err(|why| refuse(&why))?;
            // As for `cp`, a file that is sent to a folder keeps its name.
            let depth = entry.depth().max(self.path.ends_with('/').into());
            let names: Option<Vec<_>> =
                entry.path().iter().rev().take(depth).map(|name| name.to_str()).collect();
            let names = names.ok_or_else(|| refuse(&"a name in it isn't UTF-8: rename that"))?;
            let path = names
                .iter()
                .rev()
                .fold(self.path.trim_end_matches('/').to_owned(), |path, name| format!("{path}/{name}"));
            if entry.file_type().is_dir() {
                continue;
            } else if entry.depth() > 0 && !entry.file_type().is_file() {
                return Err(refuse(&format_args!(
                    "{} isn't a plain file: move it out",
                    entry.path().display()
                )));
            } else if files.insert(path.clone(), read(entry.path()).map_err(|why| refuse(&why))?).is_some() {
                return Err(refuse(&format_args!(
                    "the request has a file {path} already: choose another path"
                )));
            } else if files.len() > File::MAX_COUNT
                || files.values().map(|it| it.content.len()).sum::<usize>() > File::MAX_BYTES
            {
                return Err(refuse(&format_args!(
                    "a request takes 256 files with 512 KiB together: {}",
                    File::ADVICE
                )));
            }
        }
        if files.len() == before { Err(refuse(&"the folder has no files")) } else { Ok(()) }
    }
}
