fn main() -> std::process::ExitCode {
    xmitq::main()
}
