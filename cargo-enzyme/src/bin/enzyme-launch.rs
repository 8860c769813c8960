fn main() -> std::process::ExitCode {
    enzyme_wrappers::launcher_main()
}
