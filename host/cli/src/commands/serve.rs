use hodei_k8s_server::{Options, Server, StartError};

use crate::{
    failure::{Failure, Result},
    interrupt::Interrupts,
    logging::LogFormat,
    options::Global,
};

/// Run the provider as an HTTP service, for control planes that aren't written in Rust
///
/// Its web page is at /ui/. It follows changes of its configuration files. SIGTERM finishes what is under way, and leaves workers running.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hodei-k8s serve -c hodei.yaml --listen 0.0.0.0:8480 --tls-cert tls.crt --tls-key tls.key"
)]
pub struct Serve {
    #[command(flatten)]
    options: Options,
    /// How logs are written to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,
    /// Append a JSON line here for each create, refusal, destroy, claim, exec, ending and plugin change; `-` is standard output
    #[arg(long, value_name = "FILE")]
    pub audit_log: Option<std::path::PathBuf>,
}

impl Serve {
    pub async fn run(self, global: &Global) -> Result {
        let (mut interrupts, config) = (Interrupts::catch()?, global.configuration()?);
        let blame = |error| match error {
            StartError::Provider(error) => error.into(),
            StartError::Options(why) => Failure::said(why),
        };
        let server =
            interrupts.or(async { Server::start(config, &self.options).await.map_err(blame) }).await?;
        global.config.iter().for_each(|path| server.provider().plugins().watch(path));
        server.run(async { _ = interrupts.next().await }).await;
        Ok(())
    }
}
