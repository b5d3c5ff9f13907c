// One thread allocates each message and another frees it. The C library's allocator makes the two
// wait for the same lock. `.cargo/config.toml` has a setting for mimalloc's build.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    xmitq_cli::main()
}
