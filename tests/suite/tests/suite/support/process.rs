//! What a process uses, as Linux reports it.

#![allow(dead_code, reason = "the benchmarks and the soak use it")]

use std::{fs, time::Duration};

pub struct Process(pub u32);

impl Process {
    pub fn megabytes(&self) -> f64 {
        self.memory("VmRSS:")
    }

    pub fn peak_megabytes(&self) -> f64 {
        self.memory("VmHWM:")
    }

    /// Makes its allocations fail past `megabytes`.
    ///
    /// The kernel's limit also counts the stacks and tables that the sandbox reserves at the start, which use no
    /// memory until they are touched. A container's limit doesn't, so they are added.
    #[cfg(target_os = "linux")]
    pub fn cap_memory(&self, megabytes: f64) {
        use rustix::process::{Pid, Resource, Rlimit, prlimit};
        let reserved = self.memory("VmData:") - self.memory("RssAnon:");
        let bytes = Some(((reserved + megabytes) * 1e6) as u64);
        let limit = Rlimit { current: bytes, maximum: bytes };
        prlimit(Pid::from_raw(self.0.cast_signed()), Resource::Data, limit).unwrap();
    }

    fn memory(&self, field: &str) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0)).expect("this needs Linux");
        let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        line.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024e-6
    }

    pub fn open_files(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.0)).unwrap().count()
    }

    pub fn processor_time(&self) -> Duration {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.0)).unwrap();
        let user_and_system = stat.rsplit(')').next().unwrap().split_whitespace().skip(11).take(2);
        Duration::from_millis(user_and_system.map(|ticks| ticks.parse::<u64>().unwrap() * 10).sum())
    }
}
