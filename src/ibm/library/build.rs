//! Gives the library its name, so that it is loaded once by whichever of its links it is found.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmqm.so");
    }
}
