//! Reads numbers as Java writes them.

use super::tree::Operand;

/// The magnitude of the lowest `long`. It is a valid number only after a minus.
pub const MIN_LONG_MAGNITUDE: i128 = 1 << 63;
pub const TOO_LARGE: &str = "the number is out of range; a whole number in a selector is limited \
                             to 64 bits, including its sign";

/// Reads the number that `text` begins with. Also returns how many bytes it takes.
pub fn read(text: &str) -> Result<(Operand<'static>, usize), String> {
    let is_hex = text.starts_with("0x") || text.starts_with("0X");
    let exponent = if is_hex { 'p' } else { 'e' };
    let mut last = ' ';
    let ends_number = |c: char| {
        let is_sign = matches!(c, '+' | '-') && last.eq_ignore_ascii_case(&exponent);
        last = c;
        !(c.is_alphanumeric() || matches!(c, '.' | '_') || is_sign)
    };
    let written = &text[..text.find(ends_number).unwrap_or(text.len())];
    let plain = written.replace('_', "").to_ascii_lowercase();
    let is_float = plain.contains(['.', exponent]) || (!is_hex && plain.ends_with(['f', 'd']));
    let number = if written.ends_with('_') {
        None
    } else if is_float {
        parse_float(&plain).map(Operand::Float)
    } else {
        parse_integer(plain.strip_suffix('l').unwrap_or(&plain))?.map(Operand::Integer)
    };
    let invalid = || {
        format!(
            "{written:.40} is not a valid number; expected a number such as 12, 0.5, 3e-2 or 0xFF"
        )
    };
    Ok((number.ok_or_else(invalid)?, written.len()))
}

/// Returns `None` for text that is not an integer, and an error for one that is too large.
fn parse_integer(text: &str) -> Result<Option<i128>, &'static str> {
    let (radix, digits) = match text.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0b", digits)) => (2, digits),
        Some(_) if text.starts_with('0') => (8, text),
        _ => (10, text),
    };
    match u64::from_str_radix(digits, radix) {
        Ok(bits) if radix != 10 => Ok(Some(bits.cast_signed().into())),
        Ok(value) if i128::from(value) <= MIN_LONG_MAGNITUDE => Ok(Some(value.into())),
        Err(error) if *error.kind() != std::num::IntErrorKind::PosOverflow => Ok(None),
        _ => Err(TOO_LARGE),
    }
}

fn parse_float(text: &str) -> Option<f64> {
    let digits = text.strip_suffix(['f', 'd']).unwrap_or(text);
    let is_single = text.ends_with('f');
    let value = match digits.strip_prefix("0x") {
        Some(hex) => parse_hex_float(hex)
            .map(|value| if is_single { f64::from(value as f32) } else { value }),
        None if is_single => digits.parse::<f32>().ok().map(f64::from),
        None => digits.parse().ok(),
    };
    value.filter(|value| value.is_finite())
}

fn parse_hex_float(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once('p')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = u128::from_str_radix(&[whole, fraction].concat(), 16).ok()?;
    let power = exponent.parse::<i32>().ok()?.checked_sub(4 * fraction.len() as i32)?;
    // This takes two steps, because the power alone may be out of range where the product is not.
    Some(digits as f64 * 2f64.powi(power / 2) * 2f64.powi(power - power / 2))
}
