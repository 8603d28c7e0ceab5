//! Durations as people write them: `90s`, `1h30m`, `720h`, `7d`, or a bare number of seconds.

use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{InvalidValue, text_or_number};
use crate::text::quoted;

/// The longest duration accepted: ten years.
pub const MAX: Duration = Duration::from_hours(10 * 365 * 24);

/// Reads a duration.
pub fn parse(text: &str) -> Result<Duration, InvalidValue> {
    let from_span = || {
        let span: Span = text.parse().ok()?;
        span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
    };
    text.parse()
        .map(Duration::from_secs)
        .ok()
        .or_else(from_span)
        .filter(|duration| *duration <= MAX)
        .ok_or_else(|| {
            InvalidValue(format!(
                "{} isn't a duration: write it as 90s, 1h30m or 7d, up to 3650d",
                quoted(text)
            ))
        })
}

/// Writes a duration so that [`parse`] reads it back.
pub fn print(duration: Duration) -> String {
    format!("{:#}", SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX)).replace(' ', "")
}

struct Written(Duration);

impl Serialize for Written {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&print(self.0))
    }
}

impl<'de> Deserialize<'de> for Written {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse(&text_or_number(deserializer)?).map(Self).map_err(serde::de::Error::custom)
    }
}

pub(crate) fn serialize<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    Written(*duration).serialize(serializer)
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    Ok(Written::deserialize(deserializer)?.0)
}

pub(crate) mod optional {
    use super::{Deserialize, Deserializer, Duration, Serialize, Serializer, Written};

    pub fn serialize<S: Serializer>(duration: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
        duration.map(Written).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
        Ok(Option::<Written>::deserialize(deserializer)?.map(|written| written.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_spellings_parse_and_print_back() {
        for (text, millis) in [
            ("90s", 90_000),
            ("1h30m", 5_400_000),
            ("1.5h", 5_400_000),
            ("7d", 604_800_000),
            ("250ms", 250),
            ("30", 30_000),
        ] {
            let duration = parse(text).unwrap();
            assert_eq!(duration.as_millis(), millis, "{text}");
            assert_eq!(parse(&print(duration)).unwrap(), duration);
        }
        assert!(["", "-5s", "soon", "1mo", "99999d"].iter().all(|text| parse(text).is_err()));
    }
}
