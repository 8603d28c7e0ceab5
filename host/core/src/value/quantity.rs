use std::{cmp::Ordering, fmt, str::FromStr};

use compact_str::{CompactString, ToCompactString};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{InvalidValue, text_or_number};
use crate::text::quoted;

const MAX_LEN: usize = 64;
const MAX_MILLI: u128 = i64::MAX as u128 * 1000;

/// A Kubernetes quantity such as `500m`, `0.5` or `1Gi`. It prints as written and compares by amount.
#[derive(Debug, Clone)]
pub struct Quantity {
    text: CompactString,
    milli: u128,
}

impl Quantity {
    /// The amount in thousandths, rounded up as Kubernetes rounds it.
    pub fn milli(&self) -> u128 {
        self.milli
    }

    /// Refuses an amount that can't have been meant as bytes, such as `512m`.
    pub(crate) fn check_bytes(&self) -> Result<(), InvalidValue> {
        match self.text.strip_suffix('m') {
            // Kubernetes itself prints `1.2Gi` as `1288490188800m`.
            Some(number) if self.milli < 1_000_000_000 => Err(InvalidValue(format!(
                "`{self}` means {number} thousandths of a byte; did you mean {number}Mi?"
            ))),
            _ => Ok(()),
        }
    }

    /// Refuses an amount that can't have been meant for a container's `resource`, such as 512 of memory.
    pub(crate) fn check_as(&self, resource: &str) -> Result<(), InvalidValue> {
        let (number, suffix) = split(&self.text);
        match resource {
            "cpu" if suffix.starts_with(['K', 'M', 'G', 'T']) => Err(InvalidValue(format!(
                "`{self}` isn't a number of cores; did you mean {number} or {number}m?"
            ))),
            "memory" | "ephemeral-storage" if suffix.is_empty() && (1..100_000_000).contains(&self.milli) => {
                Err(InvalidValue(format!("`{self}` means {number} bytes; did you mean {number}Mi?")))
            }
            "memory" | "ephemeral-storage" => self.check_bytes(),
            _ => Ok(()),
        }
    }
}

/// The powers of two and of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    let step = |units: [&str; 6]| (1..).zip(units).find(|(_, unit)| *unit == suffix).map(|(step, _)| step);
    match suffix {
        "" => Some((0, 0)),
        "m" => Some((0, -3)),
        "u" => Some((0, -6)),
        "n" => Some((0, -9)),
        _ => step(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"])
            .map(|step: u8| (u32::from(step) * 10, 0))
            .or_else(|| step(["k", "M", "G", "T", "P", "E"]).map(|step| (0, i32::from(step) * 3)))
            .or_else(|| Some((0, suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?.into()))),
    }
}

fn split(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()))
}

fn milli(text: &str) -> Option<u128> {
    let (number, suffix) = split(text.strip_prefix('+').unwrap_or(text));
    let (twos, tens) = scale(suffix)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let mut digits = whole.chars().chain(fraction.chars()).map(|digit| digit.to_digit(10).map(u128::from));
    let first = digits.next()??;
    let digits = digits.try_fold(first, |number, digit| number.checked_mul(10)?.checked_add(digit?))?;
    let amount = digits.checked_mul(1 << twos)?;
    let tens = tens + 3 - i32::try_from(fraction.len()).ok()?;
    let power = 10u128.checked_pow(tens.unsigned_abs());
    let milli =
        if tens >= 0 { amount.checked_mul(power?)? } else { amount.div_ceil(power.unwrap_or(u128::MAX)) };
    (milli <= MAX_MILLI).then_some(milli)
}

/// What a near miss such as `512mb` or `1,5` probably meant.
fn probably_meant(text: &str) -> Option<String> {
    let text = text.replace(',', ".").replace([' ', '_'], "");
    let (number, suffix) = split(&text);
    let unit = match suffix.to_ascii_uppercase().trim_end_matches('B').trim_end_matches('I') {
        _ if scale(suffix).is_some() => suffix.to_owned(),
        unit @ ("K" | "M" | "G" | "T") => format!("{unit}i"),
        "" | "CPU" | "CPUS" | "CORE" | "CORES" => String::new(),
        _ => return None,
    };
    Some(format!("{number}{unit}")).filter(|guess| milli(guess).is_some())
}

impl FromStr for Quantity {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let short = Some(text).filter(|text| text.len() <= MAX_LEN);
        if let Some(milli) = short.and_then(milli) {
            return Ok(Self { text: text.into(), milli });
        }
        let fix = match short.and_then(probably_meant) {
            Some(guess) => format!("did you mean {guess}?"),
            None => "write an amount such as 500m, 2 or 1Gi, from 0 to under 8Ei".to_owned(),
        };
        Err(InvalidValue(format!("{} isn't a quantity; {fix}", quoted(text))))
    }
}

impl From<u32> for Quantity {
    fn from(count: u32) -> Self {
        Self { text: count.to_compact_string(), milli: u128::from(count) * 1000 }
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.milli == other.milli
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.milli.cmp(&other.milli)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        text_or_number(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl Quantity {
    /// Reads an optional amount of memory or disk, for `#[serde(deserialize_with)]`.
    pub(crate) fn optional_bytes<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<Self>, D::Error> {
        let amount = Option::<Self>::deserialize(deserializer)?;
        amount.iter().try_for_each(Self::check_bytes).map_err(serde::de::Error::custom)?;
        Ok(amount)
    }

    /// Reads a size that must be given, for `#[serde(deserialize_with)]`.
    pub(crate) fn byte_count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
        let amount = Self::deserialize(deserializer)?;
        amount.check_bytes().map_err(serde::de::Error::custom)?;
        Ok(usize::try_from(amount.milli / 1000).unwrap_or(usize::MAX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_spellings_give_their_amounts() {
        for (text, milli) in [
            ("0.5", 500),
            (".5", 500),
            ("500m", 500),
            ("+2", 2000),
            ("1Gi", 1_073_741_824_000),
            ("1.5Ki", 1_536_000),
            ("1G", 1_000_000_000_000),
            ("1e3", 1_000_000),
            ("1E", 1_000_000_000_000_000_000_000),
            ("1n", 1),
            ("1e-100", 1),
        ] {
            assert_eq!(text.parse::<Quantity>().unwrap().milli(), milli, "{text}");
        }
    }

    #[test]
    fn near_misses_say_what_was_meant() {
        for (text, meant) in
            [("512mb", "512Mi"), ("1,5", "1.5"), ("2 GiB", "2Gi"), ("4K", "4Ki"), ("2 cores", "2")]
        {
            let error = text.parse::<Quantity>().unwrap_err().to_string();
            assert!(error.ends_with(&format!("did you mean {meant}?")), "{error}");
        }
        let half_a_byte = "512m".parse::<Quantity>().unwrap().check_bytes().unwrap_err();
        assert!(half_a_byte.to_string().contains("did you mean 512Mi"));
    }

    #[test]
    fn nonsense_and_overflow_are_refused() {
        for text in ["", ".", "-1", "1.2.3", "Gi", "9Ei", "1e100", &"9".repeat(60)] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }
}
