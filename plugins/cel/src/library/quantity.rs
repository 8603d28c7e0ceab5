//! Kubernetes' quantities, such as `500m` and `2Gi`.

use cel::{
    Env, add_member_overload, add_overload,
    common::types::{CelBool, CelDouble, CelInt, CelString},
};

use super::{Declared, Outcome, declare_comparisons, error, opaque_type};

const UNIT: i128 = 1_000_000_000;
/// From 10⁻⁹ up, in steps of a thousand.
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// From 1 up, in steps of 1024.
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

#[derive(Debug, Clone, Copy)]
struct Quantity {
    /// Kubernetes rounds anything finer up to this.
    nanos: i128,
    /// Kubernetes takes a quantity for an integer only if it was written short and without a fraction: `1000m` isn't one.
    is_written_whole: bool,
}

opaque_type!(Quantity, "kubernetes.Quantity");

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

/// The quantity, and its suffix.
fn parse(text: &str) -> Option<(Quantity, &str)> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (number, suffix) =
        unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let place = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix);
    let (tens, twos) = match (place(&DECIMAL), place(&BINARY)) {
        (Some(step), _) => (3 * step as i32 - 9, 0),
        (_, Some(step)) => (0, 10 * step),
        _ => (suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into(), 0),
    };
    let digits: i128 = format!("0{whole}{fraction}").parse().ok().filter(|_| !text.is_empty())?;
    let (digits, scale) = (digits.checked_mul(1 << twos)?, tens - fraction.len() as i32);
    let nanos = match 10_i128.checked_pow((scale + 9).unsigned_abs()) {
        factor if scale >= -9 => digits.checked_mul(factor?)?,
        Some(divisor) => digits / divisor + i128::from(digits % divisor != 0),
        None => digits.signum(),
    };
    let nanos = if twos > 0 { nanos.min(i128::from(i64::MAX) * UNIT) } else { nanos };
    let nanos = if text.starts_with('-') { -nanos } else { nanos };
    let is_short = twos == 0 || whole.trim_start_matches('0').len() + twos * 3 / 10 < 15;
    Some((Quantity { nanos, is_written_whole: scale >= 0 && is_short }, suffix))
}

/// `text` as the API server would store it in a pod's resources.
pub fn canonical(text: &str) -> Option<String> {
    let (Quantity { nanos, .. }, suffix) = parse(text)?;
    let millis = nanos / 1_000_000 + (nanos % 1_000_000).signum();
    let is_binary = suffix.ends_with('i') && millis % 1000 == 0 && millis.abs() >= 1_024_000;
    let (mut number, base, suffixes) =
        if is_binary { (millis / 1000, 1024, &BINARY[..]) } else { (millis, 1000, &DECIMAL[2..]) };
    let mut step = 0;
    while number % base == 0 && step + 1 < suffixes.len() {
        (number, step) = (number / base, step + 1);
    }
    let has_exponent = suffix.len() > 1 && !suffix.ends_with('i');
    Some(match number {
        0 => "0".into(),
        _ if has_exponent && step != 1 => format!("{number}e{}", 3 * step as i32 - 3),
        _ => format!("{number}{}", suffixes[step]),
    })
}

pub fn declare(env: &mut Env) -> Declared {
    declare_comparisons!(env, Quantity);
    add_overload!(env, fn quantity: (CelString) -> Result<Quantity>)?;
    add_overload!(env, fn is_quantity: (CelString) -> CelBool)?;
    add_overload!(env, fn sign: (Quantity) -> CelInt, id = "sign")?;
    add_member_overload!(env, fn sign: (Quantity) -> CelInt)?;
    add_member_overload!(env, fn is_integer: (Quantity) -> CelBool)?;
    add_member_overload!(env, fn as_integer: (Quantity) -> Result<CelInt>)?;
    add_member_overload!(env, fn as_approximate_float: (Quantity) -> CelDouble)?;
    add_member_overload!(env, fn add: (Quantity, Quantity) -> Quantity)?;
    add_member_overload!(env, fn sub: (Quantity, Quantity) -> Quantity)?;
    add_member_overload!(env, fn add_int: (Quantity, CelInt) -> Quantity, name = "add")?;
    add_member_overload!(env, fn sub_int: (Quantity, CelInt) -> Quantity, name = "sub")
}

fn quantity(text: &CelString) -> Outcome<Quantity> {
    Ok(parse(text).ok_or_else(|| error("quantity", "the text isn't a quantity, such as 500m or 2Gi"))?.0)
}

fn is_quantity(text: &CelString) -> CelBool {
    parse(text).is_some().into()
}

fn sign(this: &Quantity) -> CelInt {
    (this.nanos.signum() as i64).into()
}

fn is_integer(this: &Quantity) -> CelBool {
    as_integer(this).is_ok().into()
}

fn as_integer(this: &Quantity) -> Outcome<CelInt> {
    let whole = i64::try_from(this.nanos / UNIT).ok().filter(|_| this.is_written_whole);
    Ok(whole
        .ok_or_else(|| error("asInteger", "the quantity isn't an integer: use asApproximateFloat"))?
        .into())
}

fn as_approximate_float(this: &Quantity) -> CelDouble {
    ((this.nanos / UNIT) as f64 + (this.nanos % UNIT) as f64 / UNIT as f64).into()
}

fn add(this: &Quantity, other: &Quantity) -> Quantity {
    let is_whole = |it: &Quantity| it.is_written_whole || it.nanos == 0;
    Quantity {
        nanos: this.nanos.saturating_add(other.nanos),
        is_written_whole: is_whole(this) && is_whole(other),
    }
}

fn sub(this: &Quantity, other: &Quantity) -> Quantity {
    add(this, &Quantity { nanos: other.nanos.saturating_neg(), ..*other })
}

fn whole(number: &CelInt) -> Quantity {
    Quantity { nanos: i128::from(*number.inner()) * UNIT, is_written_whole: true }
}

fn add_int(this: &Quantity, number: &CelInt) -> Quantity {
    add(this, &whole(number))
}

fn sub_int(this: &Quantity, number: &CelInt) -> Quantity {
    sub(this, &whole(number))
}
