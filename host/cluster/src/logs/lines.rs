//! From a log's bytes to its lines, with none lost or repeated when the log is read again.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};

/// A longer line arrives in pieces of at most this many bytes.
const MAX_PIECE: usize = 64 << 10;
/// The kubelet's timestamps are shorter than this.
const MAX_STAMP: usize = 40;

/// The kubelet looks for logs to rotate at most this often, so missing a whole file takes this long.
const ROTATION: SignedDuration = SignedDuration::from_secs(3);

/// A line of a container's log, or a piece of a long one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LogLine {
    /// When the line began.
    pub time: Timestamp,
    /// Its text, without the newline. Invalid UTF-8 is replaced.
    pub text: String,
    /// Whether the line goes on in the next piece.
    pub partial: bool,
    /// Whether it is no line of the log, but says that lines are missing here, or may be.
    pub is_gap: bool,
}

/// How a reading ended, as far as that says whether it missed any lines.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Break {
    /// The connection broke, so it may not have come to the end of its file.
    Cut,
    /// It had much to read and then no more. A kubelet that is behind at a rotation stays on the old file.
    Behind,
    /// It went quiet or ended, with little to read.
    Idle,
}

/// How far a log has been handed on.
#[derive(Debug, Clone, Copy)]
struct Mark {
    /// The last piece's time, and which of the pieces in a row with that time it was.
    last: (Timestamp, usize),
    /// Standard output and standard error may be a little out of order, so this can be later.
    latest: Timestamp,
}

#[derive(Debug, Default)]
pub(super) struct Lines {
    pub ready: VecDeque<LogLine>,
    mark: Option<Mark>,
    /// The rest is about the reading under way.
    unfinished: Vec<u8>,
    time: Option<Timestamp>,
    /// A line with no timestamp is the kubelet's own complaint, not the container's.
    is_foreign: bool,
    position: Option<(Timestamp, usize)>,
    is_catching_up: bool,
    /// How and when the reading before it ended, until this one has shown whether the marked line is still there.
    resumed: Option<(Break, Timestamp)>,
    /// Whether the kubelet has complained.
    pub has_complaint: bool,
}

impl Lines {
    /// Begins a new reading at `now`, and returns a time before the last line handed on.
    pub fn restart(&mut self, how: Break, now: Timestamp) -> Option<Timestamp> {
        let (ready, mark) = (std::mem::take(&mut self.ready), self.mark);
        // A reading that gave nothing has settled nothing.
        let resumed = self
            .resumed
            .filter(|(earlier, _)| how != Break::Cut && *earlier != Break::Idle)
            .or(Some((how, now)));
        *self = Self { ready, mark, is_catching_up: mark.is_some(), resumed, ..Self::default() };
        Timestamp::from_second(mark?.last.0.as_second() - 1).ok()
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            let text = part.strip_suffix(b"\n");
            self.unfinished.extend_from_slice(text.unwrap_or(part));
            self.read_time();
            while self.unfinished.len() > MAX_PIECE {
                let is_boundary = |at: &usize| self.unfinished[*at] & 0xc0 != 0x80;
                self.emit((MAX_PIECE - 3..=MAX_PIECE).rev().find(is_boundary).unwrap_or(MAX_PIECE), true);
            }
            if text.is_some() {
                self.end_line();
            }
        }
    }

    /// Hands on the line under way. At a log's proper end, that is one with no newline.
    pub fn end_line(&mut self) {
        self.emit(self.unfinished.len(), false);
        (self.time, self.is_foreign) = (None, false);
    }

    /// Says that lines are missing.
    pub fn add_gap(&mut self, why: &str, time: Timestamp) {
        self.ready.push_back(LogLine { time, text: why.to_owned(), partial: false, is_gap: true });
    }

    /// Is told the time of a reading's first line, or that the last reading has none.
    ///
    /// If that comes after the marked line, the marked line's file has been rotated away.
    pub fn check_continuity(&mut self, first: Option<Timestamp>) {
        let Some(((how, resumed), mark)) = self.resumed.take().zip(self.mark) else { return };
        let is_long_after = |time: Timestamp| time.duration_since(mark.latest) >= ROTATION;
        let may_have_missed = match how {
            _ if first.is_some_and(|first| first <= mark.latest) => false,
            Break::Cut => true,
            _ if first.is_some_and(|first| !is_long_after(first)) => false,
            // A line that the earlier reading should have given shows that it was dead, not quiet.
            _ => {
                first.is_some_and(|first| first < resumed) || (how == Break::Behind && is_long_after(resumed))
            }
        };
        if may_have_missed {
            self.add_gap(
                "lines may be missing here: the node rotated the log before they could be read",
                mark.latest,
            );
        }
    }

    fn read_time(&mut self) {
        if self.time.is_some() || self.is_foreign {
            return;
        }
        match self.unfinished.iter().take(MAX_STAMP).position(|byte| *byte == b' ') {
            Some(end) => {
                self.time = str::from_utf8(&self.unfinished[..end]).ok().and_then(|text| text.parse().ok());
                self.is_foreign = self.time.is_none();
                self.unfinished.drain(..=end);
            }
            None => self.is_foreign = self.unfinished.len() >= MAX_STAMP,
        }
    }

    fn emit(&mut self, length: usize, partial: bool) {
        let text = String::from_utf8_lossy(&self.unfinished[..length]).into_owned();
        self.unfinished.drain(..length);
        let Some(time) = self.time else { return self.has_complaint |= self.is_foreign || !text.is_empty() };
        self.check_continuity(Some(time));
        let position = (time, self.position.filter(|last| last.0 == time).map_or(1, |last| last.1 + 1));
        self.position = Some(position);
        // The marked line may have been rotated away, so any later time also ends the catching up.
        if let Some(mark) = self.mark.filter(|mark| self.is_catching_up && time <= mark.latest) {
            self.is_catching_up = position != mark.last;
            return;
        }
        self.is_catching_up = false;
        self.mark =
            Some(Mark { last: position, latest: self.mark.map_or(time, |mark| mark.latest.max(time)) });
        self.ready.push_back(LogLine { time, text, partial, is_gap: false });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOG: &[u8] = b"2026-01-01T00:00:01.5Z a\n2026-01-01T00:00:01.5Z a\n2026-01-01T00:00:01.4Z \xff b\n\
        2026-01-01T00:00:01.6Z \nunable to retrieve container logs\n2026-01-01T00:00:02Z end";

    fn texts(lines: &Lines) -> Vec<&str> {
        lines.ready.iter().map(|line| line.text.as_str()).collect()
    }

    #[test]
    fn a_log_cut_anywhere_and_read_again_gives_each_line_once() {
        for cut in 0..=LOG.len() {
            let mut lines = Lines::default();
            lines.feed(&LOG[..cut]);
            lines.restart(Break::Idle, Timestamp::UNIX_EPOCH);
            LOG.chunks(7).for_each(|chunk| lines.feed(chunk));
            lines.end_line();
            assert_eq!(texts(&lines), ["a", "a", "\u{fffd} b", "", "end"], "cut at {cut}");
        }
    }

    #[test]
    fn reading_goes_on_when_the_last_line_was_rotated_away() {
        let mut lines = Lines::default();
        lines.feed(b"2026-01-01T00:00:05.5Z old\n");
        assert_eq!(
            lines.restart(Break::Idle, Timestamp::UNIX_EPOCH).unwrap().to_string(),
            "2026-01-01T00:00:04Z"
        );
        lines.feed(b"2026-01-01T00:00:06Z new\n");
        assert_eq!(texts(&lines), ["old", "new"]);
    }

    #[test]
    fn a_rotation_is_a_gap_only_if_lines_can_have_been_missed() {
        let at = |second| Timestamp::from_second(second).unwrap();
        for (how, resumed, first, is_gap) in [
            (Break::Cut, 101, Some(99), false),
            (Break::Cut, 101, Some(101), true),
            (Break::Cut, 101, None, true),
            (Break::Behind, 101, Some(101), false),
            (Break::Behind, 101, Some(150), false),
            (Break::Behind, 120, Some(101), false),
            (Break::Behind, 120, Some(110), true),
            (Break::Behind, 120, None, true),
            (Break::Idle, 160, Some(170), false),
            (Break::Idle, 160, None, false),
            (Break::Idle, 160, Some(140), true),
        ] {
            let mut lines = Lines::default();
            lines.feed(format!("{} old\n", at(100)).as_bytes());
            lines.restart(how, at(resumed));
            first.iter().for_each(|first| lines.feed(format!("{} new\n", at(*first)).as_bytes()));
            lines.check_continuity(None);
            assert_eq!(lines.ready.iter().any(|line| line.is_gap), is_gap, "{how:?} {resumed} {first:?}");
        }
    }

    #[test]
    fn a_long_line_comes_in_pieces_that_split_no_character() {
        let long = "€".repeat(50_000);
        let log = format!("2026-01-01T00:00:01Z {long}\n");
        let mut lines = Lines::default();
        lines.feed(&log.as_bytes()[..100_000]);
        lines.restart(Break::Idle, Timestamp::UNIX_EPOCH);
        log.as_bytes().chunks(1000).for_each(|chunk| lines.feed(chunk));
        assert_eq!(texts(&lines).concat(), long);
        assert_eq!(lines.ready.iter().map(|line| line.partial).collect::<Vec<_>>(), [true, true, false]);
    }
}
