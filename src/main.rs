fn main() -> std::process::ExitCode {
    xmitq_cli::main()
}
