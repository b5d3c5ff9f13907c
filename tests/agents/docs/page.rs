//! Reads a Markdown page into the parts that the tests check.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use std::fs;
use std::path::{Path, PathBuf};

pub struct Page {
    /// The path from the root of the project.
    pub name: String,
    /// The first section is the text above the first heading.
    pub sections: Vec<Section>,
}

/// A heading, and the text up to the next heading of any level.
#[derive(Default)]
pub struct Section {
    pub heading: String,
    pub links: Vec<String>,
    pub blocks: Vec<Block>,
    /// The code spans in the first column of the section's tables, which are the things that the
    /// section defines.
    pub entries: Vec<String>,
}

/// A fenced code block.
pub struct Block {
    pub language: String,
    /// The words after the language in the opening fence. Readers do not see them.
    pub marks: Vec<String>,
    pub text: String,
}

pub fn project_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Returns every page of the manual.
pub fn all_pages() -> Vec<Page> {
    let mut paths = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "certs/README.md"]
        .map(|name| project_root().join(name))
        .to_vec();
    find_pages(&project_root().join("docs"), &mut paths);
    paths.sort();
    let names = paths.iter().map(|path| path.strip_prefix(project_root()).unwrap());
    names.map(|name| Page::read(name.to_str().unwrap())).collect()
}

fn find_pages(folder: &Path, found: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            find_pages(&path, found);
        } else if path.extension().is_some_and(|extension| extension == "md") {
            found.push(path);
        }
    }
}

/// What the text that the parser is reading belongs to.
#[derive(PartialEq)]
enum Context {
    Heading,
    CodeBlock,
    FirstColumn,
    Other,
}

impl Page {
    pub fn read(name: &str) -> Self {
        let text = fs::read_to_string(project_root().join(name)).unwrap();
        let mut sections = vec![Section::default()];
        let mut context = Context::Other;
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            let section = sections.last_mut().unwrap();
            match event {
                Event::Start(Tag::Heading { .. }) => {
                    sections.push(Section::default());
                    context = Context::Heading;
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(fence))) => {
                    let mut words = fence.split_whitespace().map(String::from);
                    let language = words.next().unwrap_or_default();
                    section.blocks.push(Block {
                        language,
                        marks: words.collect(),
                        text: "".into(),
                    });
                    context = Context::CodeBlock;
                }
                Event::Start(Tag::TableRow) => context = Context::FirstColumn,
                Event::End(TagEnd::Heading(_) | TagEnd::CodeBlock | TagEnd::TableCell) => {
                    context = Context::Other;
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    section.links.push(dest_url.into_string());
                }
                Event::Text(text) | Event::Code(text) if context == Context::Heading => {
                    section.heading.push_str(&text);
                }
                Event::Text(text) if context == Context::CodeBlock => {
                    section.blocks.last_mut().unwrap().text.push_str(&text);
                }
                Event::Code(code) if context == Context::FirstColumn => {
                    section.entries.push(code.into_string());
                }
                _ => {}
            }
        }
        Self { name: name.into(), sections }
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.sections.iter().flat_map(|section| &section.blocks)
    }

    /// Finds a section by the part of a link after `#`.
    pub fn section(&self, anchor: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.anchor() == anchor)
    }
}

impl Section {
    /// Returns the name by which a link refers to the heading, following GitHub's rules.
    pub fn anchor(&self) -> String {
        let kept = self.heading.chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    }
}

impl Block {
    pub fn has_mark(&self, mark: &str) -> bool {
        self.marks.iter().any(|word| word == mark)
    }

    /// Returns the folder of the mark `in=FOLDER`, where the reader runs or saves this block.
    pub fn folder(&self) -> Option<&str> {
        self.marks.iter().find_map(|mark| mark.strip_prefix("in="))
    }
}
