fn main() -> std::process::ExitCode {
    enzyme_wrappers::compiler_main(enzyme_wrappers::Language::Fortran)
}
