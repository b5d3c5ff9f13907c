//! Splits the text of a selector into words, literals and symbols.

use super::error::SyntaxError;
use super::number;
use super::tree::Operand;

const KEYWORDS: [&str; 11] =
    ["NOT", "AND", "OR", "BETWEEN", "LIKE", "IN", "IS", "ESCAPE", "NULL", "TRUE", "FALSE"];
/// Longer symbols come first, so that `<=` is not read as `<`.
const SYMBOLS: [&str; 15] =
    ["<>", "<=", ">=", "!=", "<", ">", "=", "+", "-", "*", "/", "%", "(", ")", ","];

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    /// A symbol, or a keyword in capitals.
    Reserved(&'static str),
    Name(String),
    QuotedName(String),
    Literal(Operand<'static>),
    End,
}

/// Returns each token with the byte at which it begins. The last is [`Token::End`].
pub fn split(text: &str) -> Result<Vec<(usize, Token)>, SyntaxError> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let at = text.len() - rest.len();
        let (token, len) =
            read_token(first, rest).map_err(|problem| SyntaxError::new(at, problem))?;
        tokens.push((at, token));
        rest = rest[len..].trim_start();
    }
    tokens.push((text.len(), Token::End));
    Ok(tokens)
}

/// Reads the token that `text` begins with. Also returns how many bytes it takes.
fn read_token(first: char, text: &str) -> Result<(Token, usize), String> {
    let has_digit_next = text[first.len_utf8()..].starts_with(|c: char| c.is_ascii_digit());
    match first {
        '\'' => {
            read_quoted(text).map(|(text, len)| (Token::Literal(Operand::Text(text.into())), len))
        }
        '"' => read_quoted(text).map(|(name, len)| (Token::QuotedName(name), len)),
        '0' if text.starts_with("0x\"") || text.starts_with("0X\"") => read_bytes(text),
        _ if first.is_ascii_digit() || (first == '.' && has_digit_next) => {
            number::read(text).map(|(number, len)| (Token::Literal(number), len))
        }
        _ if first.is_alphabetic() || matches!(first, '_' | '$') => Ok(read_word(text)),
        _ if text.starts_with("==") => Err("`==` is not an operator; use `=` to compare".into()),
        _ => match SYMBOLS.iter().find(|symbol| text.starts_with(**symbol)) {
            Some(symbol) => Ok((Token::Reserved(symbol), symbol.len())),
            None => Err(format!("unexpected character `{first}`; {}", remedy(first))),
        },
    }
}

fn remedy(stray: char) -> &'static str {
    match stray {
        '&' | '|' | '!' => "use AND, OR and NOT as logical operators",
        '‘' | '’' | '“' | '”' | '`' => "put text in straight single quotes, as in 'AAPL'",
        _ => {
            "put text in single quotes, and put a property name that has special characters in \
             double quotes"
        }
    }
}

fn read_word(text: &str) -> (Token, usize) {
    let is_part = |c: char| c.is_alphanumeric() || matches!(c, '_' | '$' | '.');
    let word = &text[..text.find(|c| !is_part(c)).unwrap_or(text.len())];
    let keyword = KEYWORDS.iter().find(|keyword| keyword.eq_ignore_ascii_case(word));
    let token = match keyword {
        Some(keyword) => Token::Reserved(keyword),
        None => Token::Name(word.into()),
    };
    (token, word.len())
}

/// Reads quoted text, in which the quote is doubled to stand for itself. `text` begins with the
/// quote.
fn read_quoted(text: &str) -> Result<(String, usize), String> {
    let (quote, mut rest) = text.split_at(1);
    let mut inner = String::new();
    loop {
        let unclosed = || {
            format!(
                "the quote {quote} is never closed; to include a quote inside the text, double it \
                 ({quote}{quote})"
            )
        };
        let (part, after) = rest.split_once(quote).ok_or_else(unclosed)?;
        inner += part;
        let Some(after) = after.strip_prefix(quote) else {
            return Ok((inner, text.len() - after.len()));
        };
        inner += quote;
        rest = after;
    }
}

/// Reads a literal such as `0x"2F00"`.
fn read_bytes(text: &str) -> Result<(Token, usize), String> {
    let (digits, len) = read_quoted(&text[2..])?;
    let bytes = hex::decode(digits).map_err(
        |_| "a byte string must consist of pairs of hexadecimal digits, as in 0x\"0AFF\"",
    )?;
    Ok((Token::Literal(Operand::Bytes(bytes.into())), 2 + len))
}
