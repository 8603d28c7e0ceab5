use clap::CommandFactory;

use crate::{failure::Result, output};

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(hodei-k8s completions bash)")]
pub struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Result {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::Cli::command(), "hodei-k8s", &mut script);
        output::line(String::from_utf8_lossy(&script))
    }
}
