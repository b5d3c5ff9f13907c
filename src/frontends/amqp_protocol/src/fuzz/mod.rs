//! Fuzz targets. Each has `check`, which takes any bytes, and `specimens`, which seeds the corpus.

pub mod connection;
pub mod decoding;
mod script;
