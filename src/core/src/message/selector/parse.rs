//! Builds a tree from tokens, with one function for each level of precedence.

use super::error::SyntaxError;
use super::like::{self, Like};
use super::number::{MIN_LONG_MAGNITUDE, TOO_LARGE};
use super::token::Token;
use super::tree::{Comparison, Expr, HEADERS, Header, Operand, Operator, Test};
use crate::message::text::suggestion;

/// How deep brackets, signs and NOT may be nested. This bounds the stack of the parser and of the
/// evaluator.
const MAX_DEPTH: usize = 32;
/// The most LIKE patterns that may each read a whole value. This bounds how long a selector blocks
/// the store.
const MAX_SEARCHES: usize = 32;
const TEXT_HAS_NO_ORDER: &str =
    "text cannot be compared with <, <=, >, >= or BETWEEN; use =, <> or LIKE";

const COMPARISONS: [(&str, Comparison); 7] = [
    ("=", Comparison::Equal),
    ("<>", Comparison::Unequal),
    ("!=", Comparison::Unequal),
    ("<", Comparison::Less),
    ("<=", Comparison::AtMost),
    (">", Comparison::Greater),
    (">=", Comparison::AtLeast),
];
const SUMS: [(&str, Operator); 2] = [("+", Operator::Add), ("-", Operator::Subtract)];
const PRODUCTS: [(&str, Operator); 3] =
    [("*", Operator::Multiply), ("/", Operator::Divide), ("%", Operator::Remainder)];

type Parsed<T = Expr> = Result<T, SyntaxError>;

struct Parser {
    /// The remaining tokens in reverse order, each with the byte at which it begins.
    tokens: Vec<(usize, Token)>,
    depth: usize,
    /// For each LIKE pattern that searches, how many characters it searches for.
    searched_lens: Vec<usize>,
}

/// Returns `None` for a selector that has no tokens.
pub fn parse(mut tokens: Vec<(usize, Token)>) -> Parsed<Option<Expr>> {
    tokens.reverse();
    let mut parser = Parser { tokens, depth: 0, searched_lens: Vec::new() };
    if *parser.peek() == Token::End {
        return Ok(None);
    }
    let start = parser.position();
    let tree = parser.disjunction()?;
    match (parser.peek(), &tree) {
        (Token::Reserved(")"), _) => parser.fail("this `)` has no matching `(`"),
        (Token::End, Expr::Constant(Operand::Bool(_))) => Ok(Some(tree)),
        (Token::End, Expr::Constant(_) | Expr::Sign { .. } | Expr::Arithmetic(..)) => {
            Err(SyntaxError::new(
                start,
                "the selector is a value, not a condition; add a comparison, as in `PRICE > 5`",
            ))
        }
        (Token::End, _) => Ok(Some(tree)),
        _ => parser.fail("expected an operator, AND, OR or the end of the selector"),
    }
}

impl Parser {
    fn position(&self) -> usize {
        self.tokens.last().map_or(0, |(at, _)| *at)
    }

    fn peek(&self) -> &Token {
        self.tokens.last().map_or(&Token::End, |(_, token)| token)
    }

    fn fail<T>(&self, problem: impl Into<String>) -> Parsed<T> {
        Err(SyntaxError::new(self.position(), problem))
    }

    /// Consumes the next token if it is this symbol or keyword.
    fn eat(&mut self, word: &'static str) -> bool {
        self.tokens.pop_if(|(_, token)| *token == Token::Reserved(word)).is_some()
    }

    fn eat_one_of<T: Copy>(&mut self, words: &[(&'static str, T)]) -> Option<T> {
        words.iter().find(|(word, _)| self.eat(word)).map(|&(_, meaning)| meaning)
    }

    fn expect(&mut self, word: &'static str, expected: &str) -> Parsed<()> {
        if self.eat(word) { Ok(()) } else { self.fail(format!("expected {expected}")) }
    }

    /// Parses one level deeper, within [`MAX_DEPTH`].
    fn nested(&mut self, parse: fn(&mut Self) -> Parsed) -> Parsed {
        if self.depth == MAX_DEPTH {
            return self.fail(format!(
                "the selector is nested more than {MAX_DEPTH} levels deep; simplify it. Each pair \
                 of parentheses adds a level. So does each `NOT`, and each + or - sign in front of \
                 a value"
            ));
        }
        self.depth += 1;
        let expr = parse(self)?;
        self.depth -= 1;
        Ok(expr)
    }

    fn list(&mut self, between: &'static str, part: fn(&mut Self) -> Parsed) -> Parsed<Vec<Expr>> {
        let mut parts = vec![part(self)?];
        while self.eat(between) {
            parts.push(part(self)?);
        }
        Ok(parts)
    }

    fn disjunction(&mut self) -> Parsed {
        let mut parts = self.list("OR", Self::conjunction)?;
        Ok(if parts.len() == 1 { parts.remove(0) } else { Expr::Any(parts) })
    }

    fn conjunction(&mut self) -> Parsed {
        let mut parts = self.list("AND", Self::negation)?;
        Ok(if parts.len() == 1 { parts.remove(0) } else { Expr::All(parts) })
    }

    fn negation(&mut self) -> Parsed {
        if self.eat("NOT") {
            Ok(Expr::Not(self.nested(Self::negation)?.into()))
        } else {
            self.predicate()
        }
    }

    fn predicate(&mut self) -> Parsed {
        let mut left = self.sum()?;
        let at = self.position();
        if let Some(comparison) = self.eat_one_of(&COMPARISONS) {
            let mut right = self.sum()?;
            strip_amqp_id_type(&left, &mut right);
            strip_amqp_id_type(&right, &mut left);
            let sides = [left, right];
            if comparison.is_ordering() && sides.iter().any(is_text) {
                return Err(SyntaxError::new(at, TEXT_HAS_NO_ORDER));
            }
            return Ok(Expr::Compare(comparison, sides.into()));
        }
        let has_is = self.eat("IS");
        let is_negated = self.eat("NOT");
        let test = if has_is {
            self.expect("NULL", "NULL or NOT NULL after IS")?;
            Test::Null
        } else if self.eat("BETWEEN") {
            let low = self.sum()?;
            self.expect("AND", "AND after the lower bound of BETWEEN")?;
            let bounds = [low, self.sum()?];
            if is_text(&left) || bounds.iter().any(is_text) {
                return Err(SyntaxError::new(at, TEXT_HAS_NO_ORDER));
            }
            Test::Between(bounds.into())
        } else if self.eat("IN") {
            self.in_list(&left)?
        } else if self.eat("LIKE") {
            self.like()?
        } else if is_negated {
            return self.fail("expected BETWEEN, IN or LIKE after this NOT");
        } else {
            return Ok(left);
        };
        Ok(Expr::Test { operand: left.into(), is_negated, test })
    }

    fn in_list(&mut self, operand: &Expr) -> Parsed<Test> {
        self.expect("(", "a list in parentheses after IN")?;
        let mut members = self.list(",", Self::sum)?;
        for member in &mut members {
            strip_amqp_id_type(operand, member);
        }
        self.expect(")", "a comma, or `)` to end the list")?;
        Ok(Test::In(members))
    }

    fn like(&mut self) -> Parsed<Test> {
        let at = self.position();
        let pattern = self.text("a pattern in single quotes after LIKE")?;
        let escape = if self.eat("ESCAPE") { Some(self.escape()?) } else { None };
        let like = Like::new(&pattern, escape).map_err(|problem| SyntaxError::new(at, problem))?;
        if like.searched_len() > 0 {
            self.searched_lens.push(like.searched_len());
        }
        if self.searched_lens.len() > MAX_SEARCHES
            || self.searched_lens.iter().sum::<usize>() > like::MAX_LEN
        {
            let problem = format!(
                "the selector searches for too much text: at most {MAX_SEARCHES} LIKE patterns can \
                 have text between two % signs, as in '%red%'. All the patterns together can have \
                 at most {} characters of such text",
                like::MAX_LEN
            );
            return Err(SyntaxError::new(at, problem));
        }
        Ok(Test::Like(like))
    }

    fn escape(&mut self) -> Parsed<char> {
        let at = self.position();
        let text = self.text("a character in single quotes after ESCAPE")?;
        let escape = text.parse().ok().filter(|escape| !matches!(escape, '%' | '_'));
        escape.ok_or_else(|| {
            SyntaxError::new(
                at,
                "the ESCAPE value must be exactly one character, and cannot be % or _",
            )
        })
    }

    fn text(&mut self, expected: &str) -> Parsed<String> {
        let Token::Literal(Operand::Text(text)) = self.peek().clone() else {
            return self.fail(format!("expected {expected}"));
        };
        self.tokens.pop();
        Ok(text.into())
    }

    fn sum(&mut self) -> Parsed {
        self.chain(&SUMS, |parser| parser.chain(&PRODUCTS, Self::signed))
    }

    /// Parses parts that are joined by arithmetic operators of one precedence.
    fn chain(
        &mut self,
        words: &[(&'static str, Operator)],
        part: fn(&mut Self) -> Parsed,
    ) -> Parsed {
        let first = part(self)?;
        let mut rest = Vec::new();
        loop {
            let at = self.position();
            let Some(operator) = self.eat_one_of(words) else { break };
            let (_, next) = rest.push_mut((operator, part(self)?));
            if is_text(&first) || is_text(next) {
                return Err(SyntaxError::new(
                    at,
                    "arithmetic operators work only on numbers, and cannot join text",
                ));
            }
        }
        Ok(if rest.is_empty() { first } else { Expr::Arithmetic(first.into(), rest) })
    }

    fn signed(&mut self) -> Parsed {
        let Some(is_minus) = self.eat_one_of(&[("+", false), ("-", true)]) else {
            return self.value();
        };
        if is_minus && *self.peek() == Token::Literal(Operand::Integer(MIN_LONG_MAGNITUDE)) {
            self.tokens.pop();
            return Ok(Expr::Constant(Operand::Integer(-MIN_LONG_MAGNITUDE)));
        }
        Ok(Expr::Sign { is_minus, operand: self.nested(Self::signed)?.into() })
    }

    fn value(&mut self) -> Parsed {
        if self.eat("(") {
            let inner = self.nested(Self::disjunction)?;
            self.expect(")", "an operator, or `)` to close an earlier `(`")?;
            return Ok(inner);
        }
        let value = match self.peek().clone() {
            Token::Literal(Operand::Integer(MIN_LONG_MAGNITUDE)) => return self.fail(TOO_LARGE),
            Token::Literal(value) => Expr::Constant(value),
            Token::Reserved("TRUE") => Expr::Constant(Operand::Bool(true)),
            Token::Reserved("FALSE") => Expr::Constant(Operand::Bool(false)),
            Token::Reserved("NULL") => Expr::Constant(Operand::Null),
            Token::QuotedName(name) => Expr::Property(name),
            Token::Name(name) => self.header_or_property(name)?,
            Token::Reserved(_) | Token::End => return self.fail("expected a name or a value"),
        };
        self.tokens.pop();
        Ok(value)
    }

    fn header_or_property(&self, name: String) -> Parsed {
        if let Some(&(_, header)) = HEADERS.iter().find(|(known, _)| *known == name) {
            return Ok(Expr::Header(header));
        }
        let has_text_next =
            matches!(&self.tokens[..], [.., (_, Token::Literal(Operand::Text(_))), _]);
        if has_text_next && ["XPATH", "XQUERY"].contains(&&*name.to_uppercase()) {
            return self.fail(
                "a selector cannot read the message body (XPATH and XQUERY are not supported); \
                 put the value in a message property",
            );
        }
        if matches!(&self.tokens[..], [.., (_, Token::Reserved("(")), _]) {
            return self.fail(
                "selectors do not support functions; put the computed value in a message property",
            );
        }
        // A misspelt header would otherwise be a property that no message has.
        let is_miscased = || HEADERS.iter().any(|(known, _)| known.eq_ignore_ascii_case(&name));
        if name
            .strip_prefix("JMS")
            .is_some_and(|rest| !rest.starts_with(['X', '_']) || is_miscased())
        {
            let hint = suggestion(&name, HEADERS.map(|(known, _)| known));
            return self.fail(format!("{name:.40} is not a header that a selector can use{hint}"));
        }
        Ok(Expr::Property(name))
    }
}

/// Removes the type from a constant that is compared with an id, since ids are compared without it.
fn strip_amqp_id_type(header: &Expr, constant: &mut Expr) {
    let (
        Expr::Header(header @ (Header::MessageId | Header::CorrelationId)),
        Expr::Constant(Operand::Text(text)),
    ) = (header, constant)
    else {
        return;
    };
    let Some(id) = crate::message::Id::without_jms_type(text) else { return };
    let needs_prefix = matches!(header, Header::MessageId) && !id.starts_with("ID:");
    *text = if needs_prefix { format!("ID:{id}") } else { id }.into();
}

fn is_text(expr: &Expr) -> bool {
    matches!(expr, Expr::Constant(Operand::Text(_)))
}
