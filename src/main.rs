fn main() -> std::process::ExitCode {
    rlit::main()
}
