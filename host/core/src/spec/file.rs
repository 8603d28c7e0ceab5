//! The files that a request hands its job.

use std::fmt;

use base64::{Engine, prelude::BASE64_STANDARD};
use indexmap::IndexMap;
use serde::{
    Deserialize, Deserializer, Serializer,
    de::{self, MapAccess, Visitor, value::MapAccessDeserializer},
};

use super::{InvalidSpec, Volume};

/// A file's content. It travels as a secret does, so it can't be printed or serialized.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct File {
    /// Its bytes.
    pub content: Vec<u8>,
    /// Whether it can be run.
    pub executable: bool,
}

impl File {
    /// The most bytes that a request's files may have together: the half of a Secret that its variables leave.
    pub const MAX_BYTES: usize = 512 << 10;
    /// The most files of a request. Each is a mount.
    pub const MAX_COUNT: usize = 256;
    /// What to do with more than that.
    pub const ADVICE: &str =
        "put large files in the image or a volume, have the job fetch them, or pipe them through `exec`";

    /// A file that isn't executable.
    pub fn new(content: impl Into<Vec<u8>>) -> Self {
        Self { content: content.into(), executable: false }
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[redacted]")
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    text: Option<String>,
    base64: Option<String>,
    #[serde(default)]
    executable: bool,
}

struct FileVisitor;

impl<'de> Visitor<'de> for FileVisitor {
    type Value = File;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text in quotes, or a map such as {base64: aGk=}")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<File, E> {
        Ok(File::new(text))
    }

    // YAML hands over a number or a flag only if it is written exactly as it would be printed.
    fn visit_i64<E: de::Error>(self, number: i64) -> Result<File, E> {
        Ok(File::new(number.to_string()))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<File, E> {
        Ok(File::new(number.to_string()))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<File, E> {
        Ok(File::new(serde_json::json!(number).to_string()))
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<File, E> {
        Ok(File::new(flag.to_string()))
    }

    fn visit_unit<E: de::Error>(self) -> Result<File, E> {
        Ok(File::new(""))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<File, A::Error> {
        let Fields { text, base64, executable } = Fields::deserialize(MapAccessDeserializer::new(map))?;
        let content = match (text, base64) {
            (Some(text), None) => Ok(text.into()),
            // The `base64` command breaks its lines.
            (None, Some(lines)) => BASE64_STANDARD
                .decode(lines.split_whitespace().collect::<String>())
                .map_err(|_| "this isn't base64: encode the file again"),
            _ => Err("give either `text` or `base64`"),
        };
        Ok(File { content: content.map_err(de::Error::custom)?, executable })
    }
}

impl<'de> Deserialize<'de> for File {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(FileVisitor)
    }
}

crate::value::schemas! {
    File => {
        "type": ["string", "object"],
        "additionalProperties": false,
        "properties": {"text": {"type": "string"}, "base64": {"type": "string"}, "executable": {"type": "boolean"}}
    };
}

/// As a list, so that reading it back is an error and not a request with empty files.
pub(super) fn paths<S: Serializer>(files: &IndexMap<String, File>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(files.keys().collect::<std::collections::BTreeSet<_>>())
}

pub(super) fn validate(files: &IndexMap<String, File>, volumes: &[Volume]) -> Result<(), InvalidSpec> {
    let bytes: usize = files.values().map(|file| file.content.len()).sum();
    if files.len() > File::MAX_COUNT || bytes > File::MAX_BYTES {
        let fix = format!(
            "there are {} with {bytes} bytes, and the limit is 256 with 512 KiB together: {}",
            files.len(),
            File::ADVICE
        );
        return Err(InvalidSpec::new("files", fix));
    }
    for path in files.keys() {
        let is_step =
            |step: &str| !["", ".", ".."].contains(&step) && step.len() <= 255 && !step.contains([':', '\0']);
        let is_within =
            |other: &String| other.strip_prefix(path.as_str()).is_some_and(|rest| rest.starts_with('/'));
        let fix = match path.strip_prefix('/') {
            _ if path.len() > 512 => "a path has at most 512 bytes",
            None => "begin the path with `/`",
            Some(steps) if !steps.split('/').all(is_step) => {
                "name a file, with no `..`, `:` or doubled `/` in its path"
            }
            Some(steps)
                if steps.starts_with("proc/")
                    || steps.starts_with("sys/")
                    || steps == "dev/termination-log" =>
            {
                "the container's runtime owns this path: choose another"
            }
            _ if files.keys().any(is_within) => "another file has this path as its folder: move one",
            _ if volumes.iter().any(|it| it.mount_path == *path || is_within(&it.mount_path)) => {
                "a volume is mounted here: move one"
            }
            _ => continue,
        };
        return Err(InvalidSpec::new(&format!("files[{path}]"), fix));
    }
    Ok(())
}
