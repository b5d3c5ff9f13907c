//! From a script's lines to the words of its commands.

/// IBM MQ takes half as much.
const MAX_COMMAND: usize = 64 << 10;

/// `NAME`, or `NAME(values)`.
#[derive(Debug)]
pub struct Word {
    /// In upper case.
    pub name: String,
    pub values: Option<Vec<Value>>,
    pub line: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    pub text: String,
    /// It had lower-case letters and no quotes, and is in upper case now.
    pub is_folded: bool,
}

/// The line, and what is wrong there. It never quotes a value, which may be a password.
pub type Mistake = (usize, String);

/// The characters of one command, each with its line.
#[derive(Default)]
pub struct Statement {
    chars: Vec<(char, usize)>,
    is_quoted: bool,
    depth: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Joint {
    None,
    /// After a `+`.
    AtFirstWord,
    /// After a `-`.
    AtFirstColumn,
}

/// Leaves out comments, and joins continued lines.
pub fn statements(script: &str) -> Vec<Statement> {
    let (mut all, mut open, mut joint) = (Vec::new(), Statement::default(), Joint::None);
    // Files that have been joined have a byte-order mark in the middle, and DOS ends one with Ctrl-Z.
    let script = script.replace("\r\n", "\n").replace(['\u{feff}', '\u{1a}'], "");
    for (number, line) in (1..).zip(script.split(['\n', '\r'])) {
        let is_within = open.is_quoted || open.depth > 0;
        let start = line.trim_start();
        if start.is_empty() || line.starts_with('*') || (start.starts_with('*') && !is_within) {
            continue;
        }
        let line = if joint == Joint::AtFirstColumn { line } else { start }.trim_end();
        let text;
        (text, joint) = match (line.strip_suffix('+'), line.strip_suffix('-')) {
            (Some(text), _) => (text, Joint::AtFirstWord),
            (_, Some(text)) => (text, Joint::AtFirstColumn),
            _ => (line, Joint::None),
        };
        for c in text.chars() {
            match c {
                ';' if !open.is_quoted => all.push(std::mem::take(&mut open)),
                '*' if open.chars.is_empty() => break,
                c => open.push(c, number),
            }
        }
        if joint == Joint::None {
            all.push(std::mem::take(&mut open));
        }
    }
    all.push(open);
    all.retain(|statement| !statement.chars.is_empty());
    all
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || c == ','
}

impl Statement {
    fn push(&mut self, c: char, line: usize) {
        match c {
            '\'' => self.is_quoted = !self.is_quoted,
            '(' if !self.is_quoted => self.depth += 1,
            ')' if !self.is_quoted => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        if self.chars.len() <= MAX_COMMAND && !(self.chars.is_empty() && is_separator(c)) {
            self.chars.push((c, line));
        }
    }

    pub fn line(&self) -> usize {
        self.chars.first().map_or(0, |first| first.1)
    }

    pub fn text(&self) -> String {
        self.chars.iter().map(|(c, _)| c).collect()
    }

    pub fn words(&self) -> Result<Vec<Word>, Mistake> {
        if self.chars.len() > MAX_COMMAND {
            return Err((self.line(), "the command has over 65,536 characters".into()));
        }
        let (mut rest, mut words) = (Rest { chars: &self.chars, line: self.line() }, Vec::new());
        while let Some(c) = rest.skip(is_separator) {
            let (line, name) = (rest.line, rest.take(|c| c.is_ascii_alphanumeric()));
            if name.is_empty() {
                return Err((line, format!("{} stands where a keyword must{}", shown(c), hint(c))));
            }
            let has_values = rest.skip(char::is_whitespace) == Some('(');
            let values = has_values.then(|| rest.values()).transpose();
            let values = values.map_err(|why| (line, format!("{name:.20}: {why}")))?;
            words.push(Word { name: name.to_ascii_uppercase(), values, line });
        }
        Ok(words)
    }
}

struct Rest<'a> {
    chars: &'a [(char, usize)],
    /// Of the character that was last looked at.
    line: usize,
}

impl Rest<'_> {
    fn peek(&mut self) -> Option<char> {
        let &(c, line) = self.chars.first()?;
        self.line = line;
        Some(c)
    }

    fn next(&mut self) -> Option<char> {
        self.chars.split_off_first().map(|first| first.0)
    }

    fn take(&mut self, mut is_wanted: impl FnMut(char) -> bool) -> String {
        std::iter::from_fn(|| self.peek().filter(|&c| is_wanted(c)).and_then(|_| self.next()))
            .collect()
    }

    /// Returns the character after them.
    fn skip(&mut self, is_skipped: fn(char) -> bool) -> Option<char> {
        self.take(is_skipped);
        self.peek()
    }

    fn values(&mut self) -> Result<Vec<Value>, String> {
        let mut values = Vec::new();
        self.next();
        loop {
            match self.skip(is_separator).ok_or("a parenthesis is not closed")? {
                ')' => return Ok(self.next().map(|_| values).unwrap_or_default()),
                '\'' => values.push(self.quoted()?),
                _ => values.push(self.bare()?),
            }
        }
    }

    fn quoted(&mut self) -> Result<Value, String> {
        let mut parts = Vec::new();
        while self.peek() == Some('\'') {
            self.next();
            parts.push(self.take(|c| c != '\''));
            self.next().ok_or("a quote is not closed")?;
        }
        Ok(Value { text: parts.join("'"), is_folded: false })
    }

    /// `host(1414)` needs quotes in IBM MQ, and can mean nothing else without them.
    fn bare(&mut self) -> Result<Value, String> {
        let mut depth = 0;
        let text = self.take(|c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            depth >= 0 && !is_separator(c)
        });
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "./_%*-:@?()#=\\".contains(c);
        match text.chars().find(|&c| !is_plain(c)) {
            Some('\'') => {
                Err("a quote stands within a value; is a parenthesis before it not closed?".into())
            }
            Some(c) => Err(format!("{} needs single quotes around its value{}", shown(c), hint(c))),
            None => Ok(Value {
                is_folded: text.contains(char::is_lowercase),
                text: text.to_uppercase(),
            }),
        }
    }
}

fn shown(c: char) -> String {
    if c.is_ascii_graphic() {
        format!("the character {c}")
    } else {
        format!("the character U+{:04X}", u32::from(c))
    }
}

fn hint(c: char) -> &'static str {
    match c {
        '{' | '<' | '$' | '+' => "; if it is a placeholder, fill it in",
        '"' | '‘' | '’' | '“' | '”' | '`' => "; MQSC has only the straight single quote",
        '#' | '/' | '*' => "; a comment is a line of its own, which begins with *",
        _ => "",
    }
}
