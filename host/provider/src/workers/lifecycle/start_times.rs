//! How long recent workers took to start.

use std::collections::VecDeque;

use hodei_k8s_core::status::PodFacts;

use crate::Name;

/// How many starts are remembered in all, and how many of them an estimate goes by.
const REMEMBERED: usize = 2000;
const RECENT: usize = 20;

/// Each recent start's tenant, image and seconds, newest first.
#[derive(Default)]
pub(crate) struct StartTimes(VecDeque<(Name, String, f64)>);

impl StartTimes {
    pub fn add(&mut self, facts: &PodFacts, seconds: f64) {
        self.0.push_front((facts.tenant.clone(), facts.image.clone(), seconds.max(0.0)));
        self.0.truncate(REMEMBERED);
    }

    /// The latest of the tenant's starts of this image, else of the tenant's, else of all, shortest first.
    pub fn like(&self, tenant: &Name, image: &str) -> Vec<f64> {
        let likeness =
            |(other, its_image, _): &(Name, String, f64)| (other == tenant).then_some(its_image == image);
        let best = self.0.iter().map(likeness).max().flatten();
        let mut times: Vec<_> =
            self.0.iter().filter(|it| likeness(it) == best).take(RECENT).map(|it| it.2).collect();
        times.sort_by(f64::total_cmp);
        times
    }
}
