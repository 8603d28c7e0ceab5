//! The files of a new project. They carry the SDK or the contract along, so no registry has to have it.

use std::{fs, io, path::Path};

use hodei_k8s::Name;
use include_dir::{Dir, include_dir};

use super::Language;

static TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates");

/// Fills `folder` with a project called `name`.
pub fn scaffold(folder: &Path, name: &Name, language: Language) -> io::Result<()> {
    let parts: &[_] = match language {
        Language::Rust => &[("rust", ""), ("sdk", "sdk/src"), ("wit", "sdk/wit")],
        Language::Python => &[("python", ""), ("wit", "wit/deps/hodei")],
        Language::Js => &[("js", ""), ("wit", "wit/deps/hodei")],
    };
    for (part, place) in parts.iter().chain(&[("common", "")]) {
        TEMPLATES.get_dir(part).into_iter().try_for_each(|part| copy(part, &folder.join(place), name))?;
    }
    Ok(())
}

fn copy(from: &Dir<'_>, to: &Path, name: &Name) -> io::Result<()> {
    let last = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    fs::create_dir_all(to)?;
    for file in from.files() {
        // Under their own names, Cargo and git would act on these two.
        let file_name = last(file.path()).replace("gitignore", ".gitignore").replace(".template", "");
        fs::write(
            to.join(file_name),
            String::from_utf8_lossy(file.contents()).replace("my-plugin", name.as_str()),
        )?;
    }
    from.dirs().try_for_each(|inner| copy(inner, &to.join(last(inner.path())), name))
}
