//! Rebuilds the crate when a file is added to the console or removed from it.
//!
//! `include_dir!` tells Cargo only about the files that existed at the last build.

fn main() {
    println!("cargo::rerun-if-changed=../../../console");
}
