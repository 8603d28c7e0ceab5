//! What can go wrong with a request, and how often it does by chance.

use std::time::Duration;

/// One thing that the proxy does to a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Closes the connection. The server never sees the request.
    DropRequest,
    /// Closes the connection after the server has acted.
    DropReply,
    /// Forwards the request late, even if its client has given up by then.
    DelayRequest(Duration),
    /// Holds the reply back after the server has acted.
    DelayReply(Duration),
    /// Breaks the reply off halfway. A watch or followed log breaks within 8 KiB or a second.
    CutReply,
    /// Answers 429 with `Retry-After: 1`.
    TooManyRequests,
    /// Answers 500.
    ServerError,
    /// Answers 410, as an HTTP status.
    Gone,
    /// Answers 200, with a watch event of type `ERROR` and code 410.
    GoneEvent,
    /// Answers with a `Status` of the test's choosing. See [`Fault::refuse`].
    Refuse {
        /// The HTTP status.
        code: u16,
        /// Such as `Forbidden`.
        reason: String,
        /// The text for people.
        message: String,
    },
    /// Neither forwards nor answers. As a standing rule, it also makes the open streams that match go
    /// quiet. What it holds is closed when its rule is removed, or when streams are cut.
    BlackHole,
}

/// A [`Fault`] without its details, for counting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "each is named after its fault")]
pub enum FaultKind {
    DropRequest,
    DropReply,
    DelayRequest,
    DelayReply,
    CutReply,
    TooManyRequests,
    ServerError,
    Gone,
    GoneEvent,
    Refuse,
    BlackHole,
}

impl Fault {
    /// A refusal, such as `Fault::refuse(403, "Forbidden", "exceeded quota")`.
    pub fn refuse(code: u16, reason: &str, message: &str) -> Self {
        Self::Refuse { code, reason: reason.into(), message: message.into() }
    }

    /// What it is counted under.
    pub fn kind(&self) -> FaultKind {
        match self {
            Self::DropRequest => FaultKind::DropRequest,
            Self::DropReply => FaultKind::DropReply,
            Self::DelayRequest(_) => FaultKind::DelayRequest,
            Self::DelayReply(_) => FaultKind::DelayReply,
            Self::CutReply => FaultKind::CutReply,
            Self::TooManyRequests => FaultKind::TooManyRequests,
            Self::ServerError => FaultKind::ServerError,
            Self::Gone => FaultKind::Gone,
            Self::GoneEvent => FaultKind::GoneEvent,
            Self::Refuse { .. } => FaultKind::Refuse,
            Self::BlackHole => FaultKind::BlackHole,
        }
    }
}

/// Each fault's share of requests, from 0 to 1. A request suffers one fault at most, so the shares
/// should add up to no more than 1. The default is no faults.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rates {
    /// [`Fault::DropRequest`].
    pub drop_request: f64,
    /// [`Fault::DropReply`].
    pub drop_reply: f64,
    /// [`Fault::DelayRequest`].
    pub delay_request: f64,
    /// [`Fault::DelayReply`].
    pub delay_reply: f64,
    /// [`Fault::CutReply`].
    pub cut_reply: f64,
    /// [`Fault::TooManyRequests`].
    pub too_many_requests: f64,
    /// [`Fault::ServerError`].
    pub server_error: f64,
    /// [`Fault::Gone`], for watches only.
    pub gone: f64,
    /// [`Fault::GoneEvent`], for watches only.
    pub gone_event: f64,
    /// Delays are spread evenly from zero to this.
    pub max_delay: Duration,
}

impl Rates {
    /// Every fault at the same rate, with delays of up to a second.
    pub fn each(rate: f64) -> Self {
        Self {
            drop_request: rate,
            drop_reply: rate,
            delay_request: rate,
            delay_reply: rate,
            cut_reply: rate,
            too_many_requests: rate,
            server_error: rate,
            gone: rate,
            gone_event: rate,
            max_delay: Duration::from_secs(1),
        }
    }

    pub(super) fn draw(&self, random: &mut fastrand::Rng, is_watch: bool) -> Option<Fault> {
        let delay = self.max_delay.mul_f64(random.f64());
        let for_watches = |rate| if is_watch { rate } else { 0.0 };
        let shares = [
            (self.drop_request, Fault::DropRequest),
            (self.drop_reply, Fault::DropReply),
            (self.delay_request, Fault::DelayRequest(delay)),
            (self.delay_reply, Fault::DelayReply(delay)),
            (self.cut_reply, Fault::CutReply),
            (self.too_many_requests, Fault::TooManyRequests),
            (self.server_error, Fault::ServerError),
            (for_watches(self.gone), Fault::Gone),
            (for_watches(self.gone_event), Fault::GoneEvent),
        ];
        let mut roll = random.f64();
        shares.into_iter().find_map(|(share, fault)| {
            roll -= share;
            (roll < 0.0).then_some(fault)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn draws(rates: Rates, seed: u64, is_watch: bool) -> Vec<Fault> {
        let mut random = fastrand::Rng::with_seed(seed);
        (0..10_000).filter_map(|_| rates.draw(&mut random, is_watch)).collect()
    }

    #[test]
    fn a_seed_gives_the_same_faults_again() {
        assert_eq!(draws(Rates::each(0.05), 1, true), draws(Rates::each(0.05), 1, true));
        assert_ne!(draws(Rates::each(0.05), 1, true), draws(Rates::each(0.05), 2, true));
    }

    #[test]
    fn faults_come_at_their_rate() {
        assert_eq!(draws(Rates::default(), 1, true), []);
        assert!((850..950).contains(&draws(Rates::each(0.01), 1, true).len()));
    }

    #[test]
    fn only_watches_are_gone() {
        let rates = Rates { gone: 0.5, gone_event: 0.5, ..Rates::default() };
        assert_eq!(draws(rates, 1, false), []);
        assert_eq!(draws(rates, 1, true).len(), 10_000);
    }
}
