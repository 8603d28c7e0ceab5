//! Shares the sandbox's threads between top-level tenants.
//!
//! Tenants with work take turns, a guest yields at each tick, and one tenant never holds every thread.
//! Small work of a tenant that has no other begins on its caller's thread, since waking another takes longer than most such work.

use std::{
    collections::{HashMap, VecDeque},
    io,
    panic::{AssertUnwindSafe, resume_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread::{self, Thread},
    time::{Duration, Instant},
};

use async_task::Runnable;
use futures::FutureExt;
use hodei_k8s_core::value::Name;
use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracing::{Instrument, instrument::WithSubscriber};

use crate::{
    engine::{SLOTS, TICK},
    host::Runtime,
    spares::Spares,
};

const MAX_THREADS: usize = 16;
/// Modules compiled at once: two, so that one tenant's slow module doesn't hold up the others.
const COMPILERS: usize = 2;
/// Ticks without a call after which the ticker sleeps.
const IDLE_TICKS: u32 = 1000;

/// A guest yields well within this. Work that keeps its caller's thread for longer was large after all.
const LONGEST_INLINE: Duration = TICK.saturating_mul(3);
/// Its tenant's work then stays off callers' threads for this many times as long.
const INLINE_PENALTY: u32 = 50;

/// A tenant has too many plugin calls waiting.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("tenant {0} has too many plugin calls waiting: slow down, or raise `sandbox.queuedCalls`")]
pub struct Overloaded(Name);

/// A top-level tenant, or `None` for work that no worker waits for.
type Owner = Option<Name>;

/// One owner's share.
struct Lane {
    /// Taken by calls that wait or run.
    places: Semaphore,
    /// Taken by calls that run.
    turns: Arc<Semaphore>,
    compiling: Arc<Semaphore>,
    /// From when its work may begin on its caller's thread.
    inline_from: Mutex<Instant>,
}

#[derive(Default)]
struct Queues {
    /// The tenants that have work ready, in the order of their turns.
    ready: VecDeque<(Owner, VecDeque<Runnable>)>,
    /// The tenant on each busy thread.
    running: Vec<Owner>,
}

#[derive(Default)]
struct Shared {
    queues: Mutex<Queues>,
    work: Condvar,
    stopped: AtomicBool,
    /// Counts polls, by which the ticker knows that it is needed.
    polls: AtomicUsize,
    ticker_asleep: AtomicBool,
}

pub(crate) struct Scheduler {
    shared: Arc<Shared>,
    runtime: Arc<Runtime>,
    ticker: Thread,
    lanes: Mutex<HashMap<Owner, Arc<Lane>>>,
    slots: Arc<Semaphore>,
    compilers: Arc<Semaphore>,
}

impl Scheduler {
    pub fn start(runtime: &Arc<Runtime>, spares: Arc<Spares>) -> io::Result<Self> {
        let shared = Arc::new(Shared::default());
        let (ticking, engine) = (shared.clone(), runtime.engine.clone());
        let ticker = thread::Builder::new()
            .name("hodei-epoch".into())
            .spawn(move || ticking.tick(&engine, &spares))?;
        let scheduler = Self {
            shared,
            runtime: runtime.clone(),
            ticker: ticker.thread().clone(),
            lanes: Mutex::default(),
            slots: Arc::new(Semaphore::new(SLOTS as usize)),
            compilers: Arc::new(Semaphore::new(COMPILERS)),
        };
        let threads = thread::available_parallelism().map_or(2, usize::from).clamp(2, MAX_THREADS);
        for _ in 0..threads {
            let (shared, ticker) = (scheduler.shared.clone(), scheduler.ticker.clone());
            thread::Builder::new()
                .name("hodei-sandbox".into())
                .spawn(move || shared.work(threads - 1, &ticker))?;
        }
        Ok(scheduler)
    }

    fn lane(&self, owner: &Owner) -> Arc<Lane> {
        let limits = &self.runtime.limits;
        let turns = limits.concurrent_calls.get().min(SLOTS / 2) as usize;
        let new = || Lane {
            places: Semaphore::new(limits.queued_calls.saturating_add(turns).min(Semaphore::MAX_PERMITS)),
            turns: Arc::new(Semaphore::new(turns)),
            compiling: Arc::new(Semaphore::new(1)),
            inline_from: Mutex::new(Instant::now()),
        };
        self.lanes.lock().entry(owner.clone()).or_insert_with(|| Arc::new(new())).clone()
    }

    pub async fn compile_turn(&self, owner: &Name) -> [Option<OwnedSemaphorePermit>; 2] {
        acquire(&self.lane(&Some(owner.clone())).compiling, &self.compilers).await
    }

    pub async fn run<T: Send + 'static>(
        &self,
        owner: Owner,
        is_small: bool,
        calls: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, Overloaded> {
        let lane = self.lane(&owner);
        let _place = lane.places.try_acquire().map_err(|_| Overloaded(owner.clone().unwrap_or_default()))?;
        // The task holds the permits, and drops them after the instance that they stand for.
        let held = (Box::pin(calls), acquire(&lane.turns, &self.slots).await);
        let calls = async move {
            let mut held = held;
            held.0.as_mut().await
        };
        let calls = AssertUnwindSafe(calls.in_current_span().with_current_subscriber()).catch_unwind();
        let (shared, own) = (self.shared.clone(), owner.clone());
        let (runnable, task) = async_task::spawn(calls, move |runnable| shared.push(&own, runnable));
        let began = Instant::now();
        if is_small && began >= *lane.inline_from.lock() {
            self.shared.begin_here(owner, runnable, &self.ticker);
            if began.elapsed() > LONGEST_INLINE {
                *lane.inline_from.lock() = began + began.elapsed() * INLINE_PENALTY;
            }
        } else {
            runnable.schedule();
        }
        Ok(task.await.unwrap_or_else(|panic| resume_unwind(panic)))
    }
}

/// A tenant's own permit, then the shared one. Neither semaphore is ever closed.
async fn acquire(own: &Arc<Semaphore>, shared: &Arc<Semaphore>) -> [Option<OwnedSemaphorePermit>; 2] {
    [own.clone().acquire_owned().await.ok(), shared.clone().acquire_owned().await.ok()]
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        let _queues = self.shared.queues.lock();
        self.shared.stopped.store(true, SeqCst);
        self.shared.work.notify_all();
        self.ticker.unpark();
    }
}

thread_local! {
    /// A guest that yields is woken by its own thread, which looks at the queues next anyway.
    static POLLING_FOR: std::cell::RefCell<Option<Owner>> = const { std::cell::RefCell::new(None) };
}

impl Shared {
    fn push(&self, owner: &Owner, runnable: Runnable) {
        let mut queues = self.queues.lock();
        if self.stopped.load(SeqCst) {
            drop(queues);
            return drop(runnable);
        }
        match queues.ready.iter_mut().find(|(name, _)| name == owner) {
            Some((_, queue)) => queue.push_back(runnable),
            None => queues.ready.push_back((owner.clone(), [runnable].into())),
        }
        drop(queues);
        if POLLING_FOR.with_borrow(|polling| polling.as_ref() != Some(owner)) {
            self.work.notify_one();
        }
    }

    /// Polls a new task once on this thread, unless its owner has other work. After its first yield it takes turns.
    fn begin_here(&self, owner: Owner, runnable: Runnable, ticker: &Thread) {
        let mut queues = self.queues.lock();
        if queues.running.contains(&owner) || queues.ready.iter().any(|(name, _)| *name == owner) {
            drop(queues);
            return runnable.schedule();
        }
        queues.running.push(owner.clone());
        self.poll(&mut queues, owner, runnable, ticker);
        if !queues.ready.is_empty() {
            self.work.notify_one();
        }
    }

    /// Polls a task whose owner has been counted as running, and then takes that count back.
    fn poll(&self, queues: &mut MutexGuard<'_, Queues>, owner: Owner, runnable: Runnable, ticker: &Thread) {
        MutexGuard::unlocked(queues, || {
            self.polls.fetch_add(1, SeqCst);
            if self.ticker_asleep.swap(false, SeqCst) {
                ticker.unpark();
            }
            POLLING_FOR.set(Some(owner.clone()));
            runnable.run();
            POLLING_FOR.set(None);
        });
        if let Some(index) = queues.running.iter().position(|name| *name == owner) {
            queues.running.swap_remove(index);
        }
    }

    /// Polls tasks until the sandbox stops and none is left, with at most `cap` threads for one tenant.
    fn work(&self, cap: usize, ticker: &Thread) {
        let mut queues = self.queues.lock();
        loop {
            let Some((owner, runnable)) = queues.take(cap) else {
                if self.stopped.load(SeqCst) {
                    return;
                }
                self.work.wait(&mut queues);
                continue;
            };
            if queues.next(cap).is_some() {
                self.work.notify_one();
            }
            self.poll(&mut queues, owner, runnable, ticker);
        }
    }

    /// Advances the engine's epoch while guests run, and sleeps when none has for a while.
    fn tick(&self, engine: &wasmtime::Engine, spares: &Spares) {
        let (mut seen, mut idle) = (0, IDLE_TICKS);
        loop {
            let is_busy = || !self.queues.lock().running.is_empty();
            if self.stopped.load(SeqCst) && !is_busy() {
                return;
            }
            let polls = self.polls.load(SeqCst);
            idle = if polls == seen { idle + 1 } else { 0 };
            seen = polls;
            if idle > IDLE_TICKS {
                self.ticker_asleep.store(true, SeqCst);
                if !is_busy() {
                    thread::park();
                }
                idle = 0;
            }
            thread::sleep(TICK);
            engine.increment_epoch();
            // This thread is awake anyway, and waking another would cost the caller much of what a spare saves.
            spares.refill();
        }
    }
}

impl Queues {
    /// The first tenant in line that may have another thread.
    fn next(&self, cap: usize) -> Option<usize> {
        let threads = |owner: &Owner| self.running.iter().filter(|other| *other == owner).count();
        self.ready.iter().position(|(owner, _)| threads(owner) < if owner.is_some() { cap } else { 1 })
    }

    fn take(&mut self, cap: usize) -> Option<(Owner, Runnable)> {
        let (owner, mut queue) = self.ready.remove(self.next(cap)?)?;
        let runnable = queue.pop_front()?;
        if !queue.is_empty() {
            self.ready.push_back((owner.clone(), queue));
        }
        self.running.push(owner.clone());
        Some((owner, runnable))
    }
}
