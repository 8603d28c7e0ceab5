//! The manual's files and commands, run as a reader would. docs/development.md has the conventions.

use std::{fs, path::PathBuf};

use hodei_k8s_core::text::glob;
use tempfile::TempDir;

use crate::support::*;

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let paths = fs::read_dir(source("docs")).unwrap().map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .chain([source("README.md")])
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

/// Each fenced block's language and text.
pub fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn every_example_gives_the_output_shown() {
    let path = format!("{}:{}", built("").display(), std::env::var("PATH").unwrap());
    let mut commands = 0;
    for (page, text) in pages() {
        let folder = TempDir::new().unwrap();
        let shell = async |line: &str| {
            let mut shell = command("sh", &["-c", &format!("{line} 2>&1")]);
            run(
                shell
                    .current_dir(&folder)
                    .env("PATH", &path)
                    .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")),
                "",
            )
            .await
        };
        for (language, block) in blocks(&text) {
            if language == "yaml" {
                let name = block.lines().next().and_then(|line| line.strip_prefix("# ")).expect(block);
                fs::write(folder.path().join(name), block).unwrap();
                if block.contains("apiVersion: hodei.io") {
                    shell(&format!("hodei-k8s check -c {name}")).await.ok();
                }
            }
            for example in format!("\n{block}").split("\n$ ").skip(1).filter(|_| language == "console") {
                let (line, shown) = example.split_once('\n').unwrap_or((example, ""));
                let printed = shell(line).await.stdout;
                assert!(
                    glob(&shown.trim_end().replace('…', "*"), printed.trim_end()),
                    "{page:?}: {line}\n{printed}"
                );
                commands += 1;
            }
        }
    }
    assert!(commands > 0);
}

#[test]
fn every_link_leads_somewhere() {
    for (page, text) in pages() {
        for link in text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0)) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{page:?}: {link}");
            let slug = |line: &str| {
                line.trim_start_matches(['#', ' ']).to_lowercase().replace('\'', "").replace(' ', "-")
            };
            let has_anchor = || {
                fs::read_to_string(&target).unwrap().lines().any(|l| l.starts_with('#') && slug(l) == anchor)
            };
            assert!(anchor.is_empty() || has_anchor(), "{page:?}: {link}");
        }
    }
}
