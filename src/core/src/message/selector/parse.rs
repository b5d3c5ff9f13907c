//! From tokens to a tree, with one function for each level of precedence.

use super::error::Mistake;
use super::like::{self, Like};
use super::number::{BEYOND_LONG, TOO_LARGE};
use super::token::Token;
use super::tree::{Comparison, Expr, HEADERS, Header, Operand, Operator, Test};
use crate::message::text::suggestion;

/// Of brackets, signs and NOT. It bounds the stack of the parser and of the evaluator.
const MAX_DEPTH: usize = 32;
/// Of the patterns that may read a whole value. It bounds how long a selector holds up the store.
const MAX_SEARCHES: usize = 32;
const NO_ORDER: &str = "text has no order here; compare it with =, <> or LIKE";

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

type Parsed<T = Expr> = Result<T, Mistake>;

struct Parser {
    /// The next one last.
    tokens: Vec<(usize, Token)>,
    depth: usize,
    /// For each pattern that searches, how many characters it seeks.
    searches: Vec<usize>,
}

/// None if there is nothing but the end.
pub fn parse(mut tokens: Vec<(usize, Token)>) -> Parsed<Option<Expr>> {
    tokens.reverse();
    let mut parser = Parser { tokens, depth: 0, searches: Vec::new() };
    if *parser.peek() == Token::End {
        return Ok(None);
    }
    let (start, tree) = (parser.at(), parser.any()?);
    match (parser.peek(), &tree) {
        (Token::Mark(")"), _) => parser.wrong("this ) closes nothing"),
        (Token::End, Expr::Constant(Operand::Bool(_))) => Ok(Some(tree)),
        (Token::End, Expr::Constant(_) | Expr::Sign { .. } | Expr::Arithmetic(..)) => {
            Err((start, "this is a value, and not a condition; compare it, as in PRICE > 5".into()))
        }
        (Token::End, _) => Ok(Some(tree)),
        _ => parser.wrong("expected an operator, AND, OR or the end"),
    }
}

impl Parser {
    fn at(&self) -> usize {
        self.tokens.last().map_or(0, |(at, _)| *at)
    }

    fn peek(&self) -> &Token {
        self.tokens.last().map_or(&Token::End, |(_, token)| token)
    }

    fn wrong<T>(&self, problem: impl Into<String>) -> Parsed<T> {
        Err((self.at(), problem.into()))
    }

    fn eat(&mut self, mark: &'static str) -> bool {
        self.tokens.pop_if(|(_, token)| *token == Token::Mark(mark)).is_some()
    }

    fn eat_one_of<T: Copy>(&mut self, marks: &[(&'static str, T)]) -> Option<T> {
        marks.iter().find(|(mark, _)| self.eat(mark)).map(|&(_, meaning)| meaning)
    }

    fn expect(&mut self, mark: &'static str, expected: &str) -> Parsed<()> {
        if self.eat(mark) { Ok(()) } else { self.wrong(format!("expected {expected}")) }
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Parsed) -> Parsed {
        if self.depth == MAX_DEPTH {
            return self.wrong(format!("brackets, signs and NOT may nest {MAX_DEPTH} deep"));
        }
        self.depth += 1;
        parse(self).inspect(|_| self.depth -= 1)
    }

    fn list(&mut self, between: &'static str, part: fn(&mut Self) -> Parsed) -> Parsed<Vec<Expr>> {
        let mut parts = vec![part(self)?];
        while self.eat(between) {
            parts.push(part(self)?);
        }
        Ok(parts)
    }

    fn any(&mut self) -> Parsed {
        Ok(self.list("OR", Self::all)?.try_into().map_or_else(Expr::Any, |[only]: [_; 1]| only))
    }

    fn all(&mut self) -> Parsed {
        Ok(self.list("AND", Self::not)?.try_into().map_or_else(Expr::All, |[only]: [_; 1]| only))
    }

    fn not(&mut self) -> Parsed {
        if self.eat("NOT") { Ok(Expr::Not(self.nested(Self::not)?.into())) } else { self.test() }
    }

    fn test(&mut self) -> Parsed {
        let (left, at) = (self.sum()?, self.at());
        if let Some(comparison) = self.eat_one_of(&COMPARISONS) {
            let (mut left, mut right) = (left, self.sum()?);
            respell_id(&left, &mut right);
            respell_id(&right, &mut left);
            let sides = [left, right];
            if comparison.orders() && sides.iter().any(is_text) {
                return Err((at, NO_ORDER.into()));
            }
            return Ok(Expr::Compare(comparison, sides.into()));
        }
        let (has_is, is_negated) = (self.eat("IS"), self.eat("NOT"));
        let test = if has_is {
            self.expect("NULL", "NULL or NOT NULL after IS").map(|()| Test::Null)?
        } else if self.eat("BETWEEN") {
            let low = self.sum()?;
            self.expect("AND", "the AND of BETWEEN")?;
            let bounds = [low, self.sum()?];
            if is_text(&left) || bounds.iter().any(is_text) {
                return Err((at, NO_ORDER.into()));
            }
            Test::Between(bounds.into())
        } else if self.eat("IN") {
            self.members(&left)?
        } else if self.eat("LIKE") {
            self.like()?
        } else if is_negated {
            return self.wrong("expected BETWEEN, IN or LIKE after this NOT");
        } else {
            return Ok(left);
        };
        Ok(Expr::Test { of: left.into(), is_negated, test })
    }

    fn members(&mut self, of: &Expr) -> Parsed<Test> {
        self.expect("(", "a list in brackets after IN")?;
        let mut members = self.list(",", Self::sum)?;
        members.iter_mut().for_each(|member| respell_id(of, member));
        self.expect(")", "a comma, or the ) that ends the list").map(|()| Test::In(members))
    }

    fn like(&mut self) -> Parsed<Test> {
        let (at, pattern) = (self.at(), self.text("a pattern in single quotes after LIKE")?);
        let escape = if self.eat("ESCAPE") { Some(self.escape()?) } else { None };
        let like = Like::new(&pattern, escape).map_err(|problem| (at, problem))?;
        self.searches.extend(Some(like.sought()).filter(|&len| len > 0));
        if self.searches.len() > MAX_SEARCHES || self.searches.iter().sum::<usize>() > like::MAX_LEN
        {
            let problem = format!(
                "a selector may have {MAX_SEARCHES} patterns with text between two %, and {} such characters in all",
                like::MAX_LEN
            );
            return Err((at, problem));
        }
        Ok(Test::Like(like))
    }

    fn escape(&mut self) -> Parsed<char> {
        let (at, text) = (self.at(), self.text("a character in single quotes after ESCAPE")?);
        let escape = text.parse().ok().filter(|escape| !matches!(escape, '%' | '_'));
        escape.ok_or((at, "the escape must be one character, and not % or _".into()))
    }

    fn text(&mut self, expected: &str) -> Parsed<String> {
        let Token::Literal(Operand::Text(text)) = self.peek().clone() else {
            return self.wrong(format!("expected {expected}"));
        };
        self.tokens.pop();
        Ok(text.into())
    }

    fn sum(&mut self) -> Parsed {
        self.chain(&SUMS, |parser| parser.chain(&PRODUCTS, Self::signed))
    }

    fn chain(
        &mut self,
        marks: &[(&'static str, Operator)],
        part: fn(&mut Self) -> Parsed,
    ) -> Parsed {
        let (first, mut rest) = (part(self)?, Vec::new());
        while let (at, Some(operator)) = (self.at(), self.eat_one_of(marks)) {
            let (_, next) = rest.push_mut((operator, part(self)?));
            if is_text(&first) || is_text(next) {
                return Err((at, "arithmetic is for numbers, and does not join text".into()));
            }
        }
        Ok(if rest.is_empty() { first } else { Expr::Arithmetic(first.into(), rest) })
    }

    fn signed(&mut self) -> Parsed {
        let Some(is_minus) = self.eat_one_of(&[("+", false), ("-", true)]) else {
            return self.value();
        };
        if is_minus && *self.peek() == Token::Literal(Operand::Whole(BEYOND_LONG)) {
            self.tokens.pop();
            return Ok(Expr::Constant(Operand::Whole(-BEYOND_LONG)));
        }
        Ok(Expr::Sign { is_minus, of: self.nested(Self::signed)?.into() })
    }

    fn value(&mut self) -> Parsed {
        if self.eat("(") {
            let inner = self.nested(Self::any)?;
            return self.expect(")", "an operator, or a ) for an earlier (").map(|()| inner);
        }
        let value = match self.peek().clone() {
            Token::Literal(Operand::Whole(BEYOND_LONG)) => return self.wrong(TOO_LARGE),
            Token::Literal(value) => Expr::Constant(value),
            Token::Mark("TRUE") => Expr::Constant(Operand::Bool(true)),
            Token::Mark("FALSE") => Expr::Constant(Operand::Bool(false)),
            Token::Mark("NULL") => Expr::Constant(Operand::Null),
            Token::QuotedName(name) => Expr::Property(name),
            Token::Name(name) => self.named(name)?,
            Token::Mark(_) | Token::End => return self.wrong("expected a name or a value"),
        };
        self.tokens.pop();
        Ok(value)
    }

    fn named(&self, name: String) -> Parsed {
        if let Some(&(_, header)) = HEADERS.iter().find(|(known, _)| *known == name) {
            return Ok(Expr::Header(header));
        }
        let has_text_next =
            matches!(&self.tokens[..], [.., (_, Token::Literal(Operand::Text(_))), _]);
        if has_text_next && ["XPATH", "XQUERY"].contains(&&*name.to_uppercase()) {
            return self.wrong("a selector cannot look into the body; put the value in a property");
        }
        if matches!(&self.tokens[..], [.., (_, Token::Mark("(")), _]) {
            return self.wrong("a selector has no functions; put the result in a property");
        }
        // A slip in a header's name would otherwise be a property that no message has.
        let is_miscased = || HEADERS.iter().any(|(known, _)| known.eq_ignore_ascii_case(&name));
        if name
            .strip_prefix("JMS")
            .is_some_and(|rest| !rest.starts_with(['X', '_']) || is_miscased())
        {
            let hint = suggestion(&name, HEADERS.map(|(known, _)| known));
            return self.wrong(format!("{name:.40} is not a header that a selector can use{hint}"));
        }
        Ok(Expr::Property(name))
    }
}

/// JMS over AMQP writes an id with its type, as in `ID:AMQP_ULONG:7`. Here ids are compared without.
fn respell_id(header: &Expr, constant: &mut Expr) {
    let (
        Expr::Header(header @ (Header::MessageId | Header::CorrelationId)),
        Expr::Constant(Operand::Text(text)),
    ) = (header, constant)
    else {
        return;
    };
    let id = match text.strip_prefix("ID:AMQP_").and_then(|typed| typed.split_once(':')) {
        Some(("UUID" | "ULONG" | "BINARY", id)) => id.to_lowercase(),
        Some(("STRING" | "NO_PREFIX", id)) => id.into(),
        _ => return,
    };
    let has_prefix = matches!(header, Header::MessageId) && !id.starts_with("ID:");
    *text = if has_prefix { format!("ID:{id}") } else { id }.into();
}

fn is_text(expr: &Expr) -> bool {
    matches!(expr, Expr::Constant(Operand::Text(_)))
}
