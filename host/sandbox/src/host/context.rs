//! The `call` interface.

use wasmtime::{Result, component::Resource};

use super::{State, hodei::provider::call};

type Handle = Resource<call::Context>;

impl call::Host for State {}

impl call::HostContext for State {
    fn settings(&mut self, _: Handle) -> Result<String> {
        Ok(self.scope()?.call.settings.to_string())
    }

    fn request(&mut self, _: Handle) -> Result<String> {
        Ok(self.scope()?.call.context.request.clone())
    }

    fn tenant_path(&mut self, _: Handle) -> Result<Vec<String>> {
        Ok(self.scope()?.call.context.tenant_path.iter().map(ToString::to_string).collect())
    }

    fn now(&mut self, _: Handle) -> Result<i64> {
        Ok(self.scope()?.call.context.now.as_millisecond())
    }

    fn attempt(&mut self, _: Handle) -> Result<u32> {
        Ok(self.scope()?.call.context.attempt)
    }

    fn previous_outcome(&mut self, _: Handle) -> Result<Option<String>> {
        Ok(self.scope()?.call.context.previous.as_ref().map(serde_json::to_string).transpose()?)
    }

    fn enforcing(&mut self, _: Handle) -> Result<bool> {
        Ok(self.scope()?.call.writer.enforcing)
    }

    fn origin(&mut self, _: Handle) -> Result<String> {
        Ok(serde_json::to_string(&self.scope()?.call.context.origin)?)
    }

    fn drop(&mut self, _: Handle) -> Result<()> {
        Ok(())
    }
}
