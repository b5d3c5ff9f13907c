//! The exits that need no library.

mod compress;

use super::Module;
use std::sync::Arc;

pub const NAMES: &[&str] = &["compress"];

pub(super) fn find(name: &str) -> Option<Arc<dyn Module>> {
    match name {
        "compress" => Some(Arc::new(compress::Compress)),
        _ => None,
    }
}
