fn main() -> std::process::ExitCode {
    key_window::main()
}
