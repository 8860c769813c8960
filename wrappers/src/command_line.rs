//! Reads just enough of a clang command line to know what it will make.

use enzyme_toolchain::Device;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Options whose value is the next argument, which must not be taken for an input.
const TAKE_A_VALUE: &str = "--analyzer-output --config --define-macro --include --include-directory \
    --language --library-directory --output --param --prefix --serialize-diagnostics --std --sysroot \
    --undefine-macro -A -B -D -F -G -I -J -L -MF -MJ -MQ -MT -T -U -Xanalyzer -Xarch_device -Xarch_host \
    -Xassembler -Xclang -Xclangas -Xcuda-fatbinary -Xcuda-ptxas -Xflang -Xlinker -Xoffload-linker \
    -Xopenmp-target -Xpreprocessor -arch -b -cxx-isystem -dependency-dot -dependency-file -dumpdir -e \
    -fdebug-compilation-dir -fmodules-user-build-path -ftrapv-handler -gen-cdb-fragment-path -idirafter \
    -iframework -imacros -imultilib -include -include-pch -iprefix -iquote -isysroot -isystem -isystem-after \
    -ivfsoverlay -iwithprefix -iwithprefixbefore -iwithsysroot -l -meabi -mllvm -mmlir -module-dir -fintrinsic-modules-path -mthread-model -o \
    -resource-dir -rpath -serialize-diagnostics -stdlib++-isystem -target -u -vfsoverlay -working-directory -x -z";

/// Options after which no object file and no program is made.
const STOP_EARLY: &str = "-E -M -MM -S -fsyntax-only -emit-llvm -emit-ast --precompile --analyze --preprocess \
    --assemble --dependencies --user-dependencies -fmodule-header -extract-api";

/// Options that only ask the driver something.
const QUESTIONS: &str =
    "-### --version --help -help --help-hidden -dumpversion -dumpmachine -ccc-print-phases";

const SOURCE_SUFFIXES: &str = "c i C cc CC cp cpp CPP cxx CXX c++ C++ ii cppm ccm cxxm c++m pcm m mm M mi mii cu hip cl clcpp ll bc \
    f F for FOR ftn fpp FPP f77 F77 f90 F90 f95 F95 f03 F03 f08 F08 f18 F18";

/// Options that change where clang looks for its linker.
const TOOLCHAIN_OPTIONS: [&str; 8] = [
    "-B",
    "--prefix",
    "--target",
    "-target",
    "--sysroot",
    "--gcc-",
    "--config",
    "-ccc-install-dir",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    #[default]
    Link,
    Compile,
    /// Reads sources, but makes no object file.
    Translate,
    /// Needs nothing from us.
    Other,
}

#[derive(Debug, Default)]
pub struct CommandLine {
    pub action: Action,
    /// The inputs that go through the front end.
    pub sources: Vec<PathBuf>,
    pub output: Option<PathBuf>,
    pub working_directory: PathBuf,
    pub use_linker: Option<OsString>,
    pub linker_path: Option<OsString>,
    pub toolchain_options: Vec<OsString>,
    pub makes_fat_lto_objects: bool,
    /// Whether the user embeds bitcode for purposes of their own.
    pub embeds_bitcode: bool,
    pub omits_system_headers: bool,
    /// The kind of device that some of the sources are for.
    pub device: Option<Device>,
    /// Whether CUDA's device code waits for the link, by `-fgpu-rdc`.
    pub links_device_code: bool,
    pub cuda_path: Option<PathBuf>,
    pub emits_ir: bool,
}

fn is_listed(list: &str, word: &[u8]) -> bool {
    list.split(' ').any(|known| known.as_bytes() == word)
}

impl CommandLine {
    /// `arguments` have their response files expanded.
    pub fn parse(arguments: &[OsString]) -> Self {
        let mut line = Self::default();
        let (mut language, mut has_input, mut only_inputs) = (None, false, false);
        let (mut lto, mut fat) = (false, false);
        let mut words = arguments.iter().map(|argument| argument.as_bytes());
        while let Some(word) = words.next() {
            let owned = |bytes: &[u8]| OsStr::from_bytes(bytes).to_owned();
            if only_inputs || word == b"-" || !word.starts_with(b"-") {
                let path = PathBuf::from(owned(word));
                has_input = true;
                if is_source(&path, language) {
                    if language
                        .filter(|&language| language != b"none")
                        .map_or(path.extension().is_some_and(|suffix| suffix == "cu"), |language| {
                            language == b"cuda"
                        })
                    {
                        line.device = Some(Device::Cuda);
                    }
                    line.sources.push(path);
                }
                continue;
            }
            let separate = is_listed(TAKE_A_VALUE, word).then(|| words.next());
            let value = |names: &[&str]| match separate {
                Some(value) => value.filter(|_| {
                    names.iter().any(|name| name.trim_end_matches('=').as_bytes() == word)
                }),
                None => names.iter().find_map(|name| word.strip_prefix(name.as_bytes())),
            };
            let mut action = Action::Link;
            match word {
                b"--" => only_inputs = true,
                b"-c" | b"--compile" => action = Action::Compile,
                b"-ffat-lto-objects" | b"-fno-fat-lto-objects" => {
                    fat = word == b"-ffat-lto-objects"
                }
                b"-fgpu-rdc" | b"-fno-gpu-rdc" => line.links_device_code = word == b"-fgpu-rdc",
                b"-fno-lto" => lto = false,
                _ if separate == Some(None) || is_listed(QUESTIONS, word) => action = Action::Other,
                _ if word.starts_with(b"-print-")
                    || word.starts_with(b"--print-")
                    || word.starts_with(b"-cc1") =>
                {
                    action = Action::Other
                }
                _ if is_listed(STOP_EARLY, word) => action = Action::Translate,
                _ => {}
            }
            line.action = line.action.max(action);
            lto |= word == b"-flto" || word.starts_with(b"-flto=");
            has_input |= word.starts_with(b"-l");
            line.embeds_bitcode |=
                word.starts_with(b"-fembed-bitcode") && word != b"-fembed-bitcode=off";
            line.omits_system_headers |=
                matches!(word, b"-MM" | b"-MMD") || word.starts_with(b"-Wp,-MMD");
            language = value(&["-x", "--language="]).or(language);
            line.output = value(&["-o", "--output="])
                .filter(|_| !word.starts_with(b"-obj"))
                .map(|path| owned(path).into())
                .or(line.output);
            line.emits_ir |= word == b"-emit-llvm";
            line.cuda_path =
                value(&["--cuda-path="]).map(|path| owned(path).into()).or(line.cuda_path);
            if value(&["--target=", "-target"]).is_some_and(|target| target.starts_with(b"spirv64"))
            {
                line.device = Some(Device::OpenCl);
            }
            line.use_linker = value(&["-fuse-ld="]).map(owned).or(line.use_linker);
            line.linker_path = value(&["--ld-path="]).map(owned).or(line.linker_path);
            if let Some(directory) = value(&["-working-directory="]) {
                line.working_directory = owned(directory).into();
            }
            if TOOLCHAIN_OPTIONS.iter().any(|option| word.starts_with(option.as_bytes())) {
                line.toolchain_options
                    .extend([word].into_iter().chain(separate.flatten()).map(owned));
            }
        }
        // A build system that asks `-Wl,--version` wants to hear from the real linker.
        let action = if has_input { line.action } else { Action::Other };
        Self { action, makes_fat_lto_objects: lto && fat, ..line }
    }

    /// The files that the sources become.
    pub fn outputs(&self) -> Vec<PathBuf> {
        let object = |source: &PathBuf| {
            Path::new(source.file_name().unwrap_or_default()).with_extension("o")
        };
        let outputs = match (&self.output, self.action) {
            (Some(output), _) if output == Path::new("-") => Vec::new(),
            (Some(output), _) => vec![output.clone()],
            (None, Action::Compile) => self.sources.iter().map(object).collect(),
            (None, Action::Link) => vec!["a.out".into()],
            (None, _) => Vec::new(),
        };
        outputs.into_iter().map(|output| self.working_directory.join(output)).collect()
    }
}

fn is_source(path: &Path, language: Option<&[u8]>) -> bool {
    match language.filter(|&language| language != b"none") {
        Some(language) => !language.starts_with(b"assembler"),
        None => path.extension().is_some_and(|suffix| {
            is_listed(SOURCE_SUFFIXES, suffix.as_bytes())
                || is_listed("h hh hpp hxx H", suffix.as_bytes())
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> CommandLine {
        CommandLine::parse(&line.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn the_earliest_stop_wins() {
        for (line, action) in [
            ("a.o -o app", Action::Link),
            ("-lmain", Action::Link),
            ("-c a.c", Action::Compile),
            ("-c a.c -MD -MF a.d", Action::Compile),
            ("-c a.c -E", Action::Translate),
            ("a.c -Xlinker -E -Xclang -S", Action::Link),
            ("-c a.c -###", Action::Other),
            ("-Wl,--version", Action::Other),
            ("-include a.c -v", Action::Other),
            ("a.c -o", Action::Other),
        ] {
            assert_eq!(parse(line).action, action, "{line}");
        }
    }

    #[test]
    fn objects_are_named_as_clang_names_them() {
        assert_eq!(
            parse("-c d/a.x.c b.S -x c++ e.txt -x none f.o").outputs(),
            [Path::new("a.x.o"), Path::new("e.o")]
        );
        assert_eq!(parse("-c a.c -ob.o").outputs(), [Path::new("b.o")]);
        assert!(parse("-c -xc - -o -").outputs().is_empty());
    }
}
