//! Tests that the documentation points at files that exist.

use std::fs;
use std::path::{Path, PathBuf};

/// Returns the file that each relative Markdown link of `text` names, without any `#section`.
fn linked_files(text: &str) -> impl Iterator<Item = &str> {
    let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
    targets.filter(|target| !target.is_empty() && !target.contains(':'))
}

#[test]
fn each_relative_link_leads_to_a_file() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut pages: Vec<PathBuf> = ["README.md", "CHANGELOG.md"].map(|page| root.join(page)).into();
    pages.extend(fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path()));
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));

    let mut links = 0;
    for page in pages {
        for file in linked_files(&fs::read_to_string(&page).unwrap()) {
            assert!(page.with_file_name(file).exists(), "{} links to {file}", page.display());
            links += 1;
        }
    }
    assert!(links > 100, "only {links} links were found");
}
