//! Splits a script into statements, and each statement into words.

/// The most characters in one command. IBM MQ allows half as many.
const MAX_COMMAND_CHARS: usize = 64 << 10;

/// A word is `NAME` or `NAME(values)`.
#[derive(Debug)]
pub struct Word {
    /// The name is in upper case.
    pub name: String,
    pub values: Option<Vec<Value>>,
    pub line: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    pub text: String,
    /// The value had lower-case letters and no quotes, so it has been changed to upper case.
    pub is_folded: bool,
}

/// A line number and what is wrong there. The text never quotes a value, which may be a password.
pub type LineError = (usize, String);

/// The characters of one command, each with its line.
#[derive(Default)]
pub struct Statement {
    chars: Vec<(char, usize)>,
    is_quoted: bool,
    paren_depth: usize,
}

/// How a line continues the one before it.
#[derive(Clone, Copy, PartialEq)]
enum Continuation {
    None,
    /// After a `+`, the command continues at the first character that is not blank.
    AtFirstWord,
    /// After a `-`, the command continues in the first column.
    AtFirstColumn,
}

/// Splits a script into commands, dropping comments and joining continued lines.
pub fn statements(script: &str) -> Vec<Statement> {
    let mut statements = Vec::new();
    let mut current = Statement::default();
    let mut continuation = Continuation::None;
    // Concatenated files have byte-order marks in the middle, and DOS ends a file with Ctrl-Z.
    let script = script.replace("\r\n", "\n").replace(['\u{feff}', '\u{1a}'], "");
    for (number, line) in (1..).zip(script.split(['\n', '\r'])) {
        let is_inside_value = current.is_quoted || current.paren_depth > 0;
        let start = line.trim_start();
        if start.is_empty() || line.starts_with('*') || (start.starts_with('*') && !is_inside_value)
        {
            continue;
        }
        let line =
            if continuation == Continuation::AtFirstColumn { line } else { start }.trim_end();
        let text;
        (text, continuation) = match (line.strip_suffix('+'), line.strip_suffix('-')) {
            (Some(text), _) => (text, Continuation::AtFirstWord),
            (_, Some(text)) => (text, Continuation::AtFirstColumn),
            _ => (line, Continuation::None),
        };
        for c in text.chars() {
            match c {
                ';' if !current.is_quoted => statements.push(std::mem::take(&mut current)),
                '*' if current.chars.is_empty() => break,
                c => current.push(c, number),
            }
        }
        if continuation == Continuation::None {
            statements.push(std::mem::take(&mut current));
        }
    }
    statements.push(current);
    statements.retain(|statement| !statement.chars.is_empty());
    statements
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || c == ','
}

impl Statement {
    fn push(&mut self, c: char, line: usize) {
        match c {
            '\'' => self.is_quoted = !self.is_quoted,
            '(' if !self.is_quoted => self.paren_depth += 1,
            ')' if !self.is_quoted => self.paren_depth = self.paren_depth.saturating_sub(1),
            _ => {}
        }
        if self.chars.len() <= MAX_COMMAND_CHARS && !(self.chars.is_empty() && is_separator(c)) {
            self.chars.push((c, line));
        }
    }

    pub fn line(&self) -> usize {
        self.chars.first().map_or(0, |first| first.1)
    }

    pub fn text(&self) -> String {
        self.chars.iter().map(|(c, _)| c).collect()
    }

    pub fn words(&self) -> Result<Vec<Word>, LineError> {
        if self.chars.len() > MAX_COMMAND_CHARS {
            return Err((
                self.line(),
                "the command is longer than the limit of 65,536 characters".into(),
            ));
        }
        let mut scanner = Scanner { chars: &self.chars, line: self.line() };
        let mut words = Vec::new();
        while let Some(c) = scanner.skip(is_separator) {
            let line = scanner.line;
            let name = scanner.take_while(|c| c.is_ascii_alphanumeric());
            if name.is_empty() {
                return Err((
                    line,
                    format!("expected a keyword, but found {}{}", describe_char(c), hint(c)),
                ));
            }
            let has_values = scanner.skip(char::is_whitespace) == Some('(');
            let values = has_values.then(|| scanner.values()).transpose();
            let values = values.map_err(|why| (line, format!("{name:.20}: {why}")))?;
            words.push(Word { name: name.to_ascii_uppercase(), values, line });
        }
        Ok(words)
    }
}

/// The characters of a statement that have not been read yet.
struct Scanner<'a> {
    chars: &'a [(char, usize)],
    /// The line of the character that was last peeked at.
    line: usize,
}

impl Scanner<'_> {
    fn peek(&mut self) -> Option<char> {
        let &(c, line) = self.chars.first()?;
        self.line = line;
        Some(c)
    }

    fn next(&mut self) -> Option<char> {
        self.chars.split_off_first().map(|first| first.0)
    }

    fn take_while(&mut self, mut accepts: impl FnMut(char) -> bool) -> String {
        let mut text = String::new();
        while let Some(c) = self.peek()
            && accepts(c)
        {
            text.push(c);
            self.next();
        }
        text
    }

    /// Skips the matching characters, and peeks at the next.
    fn skip(&mut self, is_skipped: fn(char) -> bool) -> Option<char> {
        self.take_while(is_skipped);
        self.peek()
    }

    fn values(&mut self) -> Result<Vec<Value>, String> {
        let mut values = Vec::new();
        self.next();
        loop {
            match self.skip(is_separator).ok_or("a parenthesis is not closed")? {
                ')' => {
                    self.next();
                    return Ok(values);
                }
                '\'' => values.push(self.quoted()?),
                _ => values.push(self.bare()?),
            }
        }
    }

    fn quoted(&mut self) -> Result<Value, String> {
        let mut parts = Vec::new();
        while self.peek() == Some('\'') {
            self.next();
            parts.push(self.take_while(|c| c != '\''));
            self.next().ok_or("a quote is not closed")?;
        }
        Ok(Value { text: parts.join("'"), is_folded: false })
    }

    /// Reads a value without quotes. IBM MQ needs quotes around `host(1414)`, but it is accepted
    /// here because it can mean nothing else.
    fn bare(&mut self) -> Result<Value, String> {
        let mut paren_depth = 0;
        let text = self.take_while(|c| {
            paren_depth += i32::from(c == '(') - i32::from(c == ')');
            paren_depth >= 0 && !is_separator(c)
        });
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "./_%*-:@?()#=\\".contains(c);
        match text.chars().find(|&c| !is_plain(c)) {
            Some('\'') => {
                Err("found a quote in the middle of a value; check for a missing closing \
                     parenthesis before the quote"
                    .into())
            }
            Some(c) => Err(format!(
                "a value that contains {} must be in single quotes{}",
                describe_char(c),
                hint(c)
            )),
            None => Ok(Value {
                is_folded: text.contains(char::is_lowercase),
                text: text.to_uppercase(),
            }),
        }
    }
}

fn describe_char(c: char) -> String {
    if c.is_ascii_graphic() {
        format!("the character {c}")
    } else {
        format!("the character U+{:04X}", u32::from(c))
    }
}

fn hint(c: char) -> &'static str {
    match c {
        '{' | '<' | '$' | '+' => "; if this is a placeholder, replace it with a real value",
        '"' | '‘' | '’' | '“' | '”' | '`' => {
            "; MQSC accepts only the straight single quote (')"
        }
        '#' | '/' | '*' => "; a comment must be on a separate line that begins with *",
        _ => "",
    }
}
