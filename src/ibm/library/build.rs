//! Sets the library's soname, so that it is loaded only once whichever symbolic link leads to it.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmqm.so");
    }
}
