//! From the text of a selector to its words, literals and symbols.

use super::error::Mistake;
use super::number;
use super::tree::Operand;

const KEYWORDS: [&str; 11] =
    ["NOT", "AND", "OR", "BETWEEN", "LIKE", "IN", "IS", "ESCAPE", "NULL", "TRUE", "FALSE"];
/// One that begins with another comes before it.
const SYMBOLS: [&str; 15] =
    ["<>", "<=", ">=", "!=", "<", ">", "=", "+", "-", "*", "/", "%", "(", ")", ","];

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    /// A symbol, or a keyword in capitals.
    Mark(&'static str),
    Name(String),
    QuotedName(String),
    Literal(Operand<'static>),
    End,
}

/// Each with the byte at which it begins. The last is [`Token::End`].
pub fn split(text: &str) -> Result<Vec<(usize, Token)>, Mistake> {
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    while let Some(first) = rest.chars().next() {
        let at = text.len() - rest.len();
        let (token, len) = token(first, rest).map_err(|problem| (at, problem))?;
        tokens.push((at, token));
        rest = rest[len..].trim_start();
    }
    tokens.push((text.len(), Token::End));
    Ok(tokens)
}

/// Also returns how many bytes it takes.
fn token(first: char, text: &str) -> Result<(Token, usize), String> {
    let has_digit_next = text[first.len_utf8()..].starts_with(|c: char| c.is_ascii_digit());
    match first {
        '\'' => quoted(text).map(|(text, len)| (Token::Literal(Operand::Text(text.into())), len)),
        '"' => quoted(text).map(|(name, len)| (Token::QuotedName(name), len)),
        '0' if text.starts_with("0x\"") || text.starts_with("0X\"") => bytes(text),
        _ if first.is_ascii_digit() || (first == '.' && has_digit_next) => {
            number::read(text).map(|(number, len)| (Token::Literal(number), len))
        }
        _ if first.is_alphabetic() || matches!(first, '_' | '$') => Ok(word(text)),
        _ if text.starts_with("==") => Err("write = to compare".into()),
        _ => match SYMBOLS.iter().find(|symbol| text.starts_with(**symbol)) {
            Some(symbol) => Ok((Token::Mark(symbol), symbol.len())),
            None => Err(format!("{first} has no meaning here; {}", remedy(first))),
        },
    }
}

fn remedy(stray: char) -> &'static str {
    match stray {
        '&' | '|' | '!' => "write AND, OR and NOT",
        '‘' | '’' | '“' | '”' | '`' => "write text in straight single quotes, as in 'AAPL'",
        _ => "text goes in single quotes, and an unusual name in double ones",
    }
}

fn word(text: &str) -> (Token, usize) {
    let is_part = |c: char| c.is_alphanumeric() || matches!(c, '_' | '$' | '.');
    let word = &text[..text.find(|c| !is_part(c)).unwrap_or(text.len())];
    let keyword = KEYWORDS.iter().find(|keyword| keyword.eq_ignore_ascii_case(word));
    (keyword.map_or_else(|| Token::Name(word.into()), |keyword| Token::Mark(keyword)), word.len())
}

/// `text` begins with the quote, which is doubled to stand for itself.
fn quoted(text: &str) -> Result<(String, usize), String> {
    let (quote, mut rest) = text.split_at(1);
    let mut inner = String::new();
    loop {
        let unclosed =
            || format!("this {quote} is never closed; write {quote}{quote} for one inside");
        let (part, after) = rest.split_once(quote).ok_or_else(unclosed)?;
        inner += part;
        let Some(after) = after.strip_prefix(quote) else {
            return Ok((inner, text.len() - after.len()));
        };
        inner += quote;
        rest = after;
    }
}

fn bytes(text: &str) -> Result<(Token, usize), String> {
    let (digits, len) = quoted(&text[2..])?;
    let bytes = hex::decode(digits).map_err(|_| "write bytes as pairs of hex digits")?;
    Ok((Token::Literal(Operand::Bytes(bytes.into())), 2 + len))
}
