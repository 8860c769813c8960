fn main() -> std::process::ExitCode {
    enzyme_config::main()
}
