//! Tests that the manual is true: its links lead somewhere, its examples load, its steps work as
//! written, and its reference is complete. `CONTRIBUTING.md` explains how to mark up a page for
//! these tests.

mod examples;
mod links;
mod page;
mod reference;
mod walkthroughs;
