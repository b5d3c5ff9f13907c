//! Tests that links and cited paths lead to files and headings that exist.

use super::page::{Page, all_pages, project_root};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Returns the file and the heading that each relative link of the page names.
fn targets(page: &Page) -> impl Iterator<Item = (PathBuf, Option<&str>)> {
    let links = page.sections.iter().flat_map(|section| &section.links);
    links.filter(|link| !link.contains("://")).map(|link| {
        let (file, anchor) = match link.split_once('#') {
            Some((file, anchor)) => (file, Some(anchor)),
            None => (link.as_str(), None),
        };
        let here = project_root().join(&page.name);
        let path = if file.is_empty() { here } else { here.with_file_name(file) };
        (path.canonicalize().unwrap_or(path), anchor)
    })
}

fn path_of(page: &Page) -> PathBuf {
    project_root().join(&page.name).canonicalize().unwrap()
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    let pages = all_pages();
    let by_path: BTreeMap<_, _> = pages.iter().map(|page| (path_of(page), page)).collect();
    let mut checked = 0;
    let mut broken = Vec::new();
    for page in &pages {
        for (path, anchor) in targets(page) {
            checked += 1;
            let exists = match anchor {
                Some(anchor) => by_path.get(&path).and_then(|to| to.section(anchor)).is_some(),
                None => path.exists(),
            };
            if !exists {
                let anchor = anchor.unwrap_or_default();
                broken.push(format!("{}: {}#{anchor}", page.name, path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "these links are broken:\n{}", broken.join("\n"));
    assert!(checked > 300, "only {checked} links were found");
}

#[test]
fn the_index_lists_every_page() {
    let index = Page::read("docs/README.md");
    let listed: BTreeSet<_> = targets(&index).map(|(path, _)| path).collect();
    for page in all_pages() {
        if page.name.starts_with("docs/") && page.name != index.name {
            assert!(listed.contains(&path_of(&page)), "{} does not list {}", index.name, page.name);
        }
    }
}

/// Adds each `docs/….md` that a file under `folder` mentions, with that file.
fn find_cited_pages(folder: &Path, found: &mut Vec<(PathBuf, String)>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            find_cited_pages(&path, found);
            continue;
        }
        let bytes = fs::read(&path).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"/.-".contains(c));
        let pages = words
            .map(|word| word.trim_end_matches('.'))
            .filter(|word| word.starts_with("docs/") && word.ends_with(".md"));
        found.extend(pages.map(|page| (path.clone(), page.to_owned())));
    }
}

#[test]
fn each_page_that_a_message_or_comment_cites_exists() {
    let mut cited = Vec::new();
    for folder in ["src", "mqi/include"] {
        find_cited_pages(&project_root().join(folder), &mut cited);
    }
    assert!(cited.len() > 20, "only {} citations were found", cited.len());
    for (source, page) in cited {
        assert!(project_root().join(&page).exists(), "{} cites {page}", source.display());
    }
}
