//! Makes the instance for a plugin's next call ahead of time, and frees it afterwards, so that no caller waits for either.
//!
//! With cold caches those two take longer than a small plugin's own work. A spare has run no code, and serves one call.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use futures::FutureExt;
use parking_lot::Mutex;
use wasmparser::{Parser, Payload};
use wasmtime::{
    Store, UpdateDeadline,
    component::{Instance, InstancePre},
};

use crate::{
    engine::{SPARES, TICK},
    host::{Runtime, State},
};

/// An instance with more memory takes too long to make or free between two ticks.
const MAX_MEMORY: usize = 4 << 20;
/// One pod may take several calls of a module, for its hooks or for several plugins.
const PER_MODULE: usize = 3;
/// A spare that has waited for this long gives way to another plugin's.
const STALE_AFTER: Duration = Duration::from_secs(10);
/// After a spare that took longer than a tick, none is made for this many times as long, so that ticks stay on time.
const PENALTY: u32 = 20;
/// The calls and turns of loops that making a spare may take. Only wasmtime's own set-up should run, which needs a few.
const MAX_STEPS: u32 = 1000;

/// What a module's instances are made from.
pub(crate) type Template = InstancePre<State>;

/// Whether making an instance of `wasm` runs any of its code. Such a module gets no spares.
pub(crate) fn runs_at_start(wasm: &[u8]) -> bool {
    Parser::new(0).parse_all(wasm).any(|payload| match payload {
        Ok(Payload::StartSection { .. } | Payload::ComponentStartSection { .. }) | Err(_) => true,
        // Making a component of a core module adds a call of this.
        Ok(Payload::ExportSection(all)) => {
            all.into_iter().flatten().any(|it| it.name.ends_with("_initialize"))
        }
        Ok(_) => false,
    })
}

/// The store for one call.
pub(crate) struct CallStore {
    pub store: Store<State>,
    /// Its instance, if that was made ahead of time.
    pub spare: Option<Instance>,
}

impl CallStore {
    pub fn empty(runtime: &Arc<Runtime>) -> Self {
        Self { store: State::new_store(runtime), spare: None }
    }
}

#[derive(Default)]
struct Lists {
    wanted: Vec<Weak<Template>>,
    /// Oldest first.
    ready: Vec<(Weak<Template>, Instant, CallStore)>,
    used: Vec<CallStore>,
    paused_until: Option<Instant>,
}

impl Lists {
    /// Each instance takes one of the engine's slots.
    fn has_room(&self) -> bool {
        self.ready.len() + self.used.len() < SPARES as usize
    }
}

pub(crate) struct Spares {
    runtime: Arc<Runtime>,
    lists: Mutex<Lists>,
}

fn is_of(weak: &Weak<Template>, template: &Arc<Template>) -> bool {
    weak.as_ptr() == Arc::as_ptr(template)
}

impl Spares {
    pub fn new(runtime: &Arc<Runtime>) -> Arc<Self> {
        Arc::new(Self { runtime: runtime.clone(), lists: Mutex::default() })
    }

    /// One of the template's spares, or else an empty store.
    pub fn take(&self, template: &Arc<Template>) -> CallStore {
        let spare = self.lists.lock().ready.extract_if(.., |(own, ..)| is_of(own, template)).next();
        spare.map_or_else(|| CallStore::empty(&self.runtime), |(.., spare)| spare)
    }

    /// Takes a store whose call is over, and notes that the template is in use.
    pub fn retire(&self, template: &Arc<Template>, used: CallStore) {
        if used.store.data().memory > MAX_MEMORY {
            return;
        }
        let mut lists = self.lists.lock();
        let wanted = lists.wanted.iter().filter(|own| is_of(own, template)).count();
        if lists.wanted.len() < SPARES as usize && wanted < PER_MODULE {
            lists.wanted.push(Arc::downgrade(template));
        }
        // Calls that find no spare follow each other closely, and are quickest in the slot that the last has left.
        if used.spare.is_some() && lists.has_room() {
            lists.used.push(used);
        }
    }

    /// Frees what has been used, and makes what is wanted. The ticker calls this, so it stops after half a tick.
    pub fn refill(&self) {
        let began = Instant::now();
        while began.elapsed() < TICK / 2 && (self.free_one().is_some() || self.make_one().is_some()) {}
    }

    /// What it returns is to be dropped.
    fn free_one(&self) -> Option<CallStore> {
        let mut lists = self.lists.lock();
        let needs_room = !lists.has_room() && !lists.wanted.is_empty();
        lists.used.pop().or_else(|| {
            let is_unwanted = |(template, made, _): &mut (Weak<Template>, Instant, CallStore)| {
                template.strong_count() == 0 || (needs_room && made.elapsed() > STALE_AFTER)
            };
            Some(lists.ready.extract_if(.., is_unwanted).next()?.2)
        })
    }

    /// `None` if no spare is wanted.
    fn make_one(&self) -> Option<()> {
        let (wanted, began) = (self.lists.lock().wanted.pop()?, Instant::now());
        let is_due = |template: &Arc<Template>| {
            let lists = self.lists.lock();
            lists.has_room()
                && lists.paused_until.is_none_or(|until| began >= until)
                && lists.ready.iter().filter(|(own, ..)| is_of(own, template)).count() < PER_MODULE
        };
        let Some(template) = wanted.upgrade().filter(is_due) else { return Some(()) };
        // No tick can come while the ticker is here, so steps are counted instead.
        let (mut store, mut steps) = (State::new_store(&self.runtime), 0);
        store.set_epoch_deadline(0);
        store.epoch_deadline_callback(move |_| {
            steps += 1;
            Ok(if steps > MAX_STEPS { UpdateDeadline::Interrupt } else { UpdateDeadline::Continue(0) })
        });
        let spare = template.instantiate_async(&mut store).now_or_never().and_then(Result::ok);
        let (mut lists, time) = (self.lists.lock(), began.elapsed());
        lists.paused_until = (time > TICK).then(|| began + time * PENALTY);
        if spare.is_some() && lists.has_room() {
            lists.ready.push((wanted, began, CallStore { store, spare }));
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use wasmtime::component::Component;

    use super::*;

    fn spares() -> Arc<Spares> {
        Spares::new(&Runtime::new(Default::default()).unwrap().into())
    }

    /// As in every plugin, its module fills a table that it imports. For that wasmtime runs code of its own.
    fn wasm(fields: &str) -> Vec<u8> {
        let text = format!(
            r#"(component
            (core module $shim (table (export "table") 1 funcref))
            (core module $main (import "" "table" (table 1 funcref)) (memory 1) (func $f) (elem (i32.const 0) $f) {fields})
            (core instance $shim (instantiate $shim))
            (core instance (instantiate $main (with "" (instance $shim)))))"#
        );
        wat::parse_str(text).unwrap()
    }

    /// A component whose first call has just ended.
    fn in_use(spares: &Spares, wasm: &[u8]) -> Arc<Template> {
        let component = Component::new(&spares.runtime.engine, wasm).unwrap();
        let template = Arc::new(spares.runtime.linker.instantiate_pre(&component).unwrap());
        spares.retire(&template, spares.take(&template));
        spares.lists.lock().paused_until = None;
        spares.make_one();
        spares.lists.lock().paused_until = None;
        template
    }

    #[tokio::test]
    async fn a_spare_serves_one_call_of_its_own_module() {
        let spares = spares();
        let [one, other] = [(); 2].map(|()| in_use(&spares, &wasm("")));
        let first = spares.take(&one);
        assert!(first.spare.is_some());
        spares.retire(&one, first);
        assert!(spares.take(&one).spare.is_none() && spares.take(&other).spare.is_some());
        assert!(spares.free_one().is_some() && spares.free_one().is_none());
    }

    #[tokio::test]
    async fn a_module_gets_as_many_spares_as_it_had_calls_in_a_row_up_to_a_few() {
        let spares = spares();
        let template = in_use(&spares, &wasm(""));
        for (calls, made) in [(2, 2), (9, PER_MODULE)] {
            (0..calls).for_each(|_| spares.retire(&template, spares.take(&template)));
            while spares.make_one().is_some() {
                spares.lists.lock().paused_until = None;
            }
            assert_eq!(spares.lists.lock().ready.len(), made);
        }
    }

    #[tokio::test]
    async fn no_guest_code_runs_ahead_of_its_call() {
        let endless = "(func $start (loop (br 0))) (start $start)";
        let verdicts =
            ["", endless, r#"(export "_initialize" (func $f))"#].map(|fields| runs_at_start(&wasm(fields)));
        assert_eq!(verdicts, [false, true, true]);
        let spares = spares();
        assert!(
            spares.take(&in_use(&spares, &wasm(endless))).spare.is_none(),
            "even so, it can't hold the ticker"
        );
    }

    #[tokio::test]
    async fn spares_are_bounded_and_go_with_their_modules() {
        let spares = spares();
        let templates: Vec<_> = (0..SPARES + 3).map(|_| in_use(&spares, &wasm(""))).collect();
        assert_eq!(spares.lists.lock().ready.len(), SPARES as usize);
        drop(templates);
        assert_eq!(std::iter::from_fn(|| spares.free_one()).count(), SPARES as usize);
    }

    #[tokio::test]
    #[ignore = "needs ./x test"]
    async fn a_plugin_that_is_built_with_the_sdk_gets_a_spare() {
        let built = std::env::current_exe().unwrap().with_file_name("../plugins/patch.wasm");
        let (wasm, spares) = (std::fs::read(built).unwrap(), spares());
        assert!(!runs_at_start(&wasm));
        assert!(spares.take(&in_use(&spares, &crate::as_component(&wasm).unwrap())).spare.is_some());
    }
}
