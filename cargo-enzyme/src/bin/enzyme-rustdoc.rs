fn main() -> std::process::ExitCode {
    enzyme_wrappers::rustdoc_main()
}
