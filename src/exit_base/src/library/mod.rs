//! Finding a shared library and loading it into this process, which is the agent or a helper.

mod interface;
#[allow(unsafe_code)]
mod load;
pub mod locate;
pub mod object_file;

pub use interface::{LibraryAbi, LibraryExit, LogFn};
pub(crate) use load::{Company, load};
pub use load::{LoadedLibrary, c_text};
