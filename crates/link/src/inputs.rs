//! Finds and maps the files of a link. What cannot be found or read is left for the linker to
//! report.

use crate::line::{Line, Name, State};
use crate::object::Object;
use crate::script::Script;
use anyhow::Result;
use enzyme_toolchain::libraries::map;
use object::read::archive::ArchiveFile;
use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const DEEPEST_SCRIPT: usize = 8;

pub struct File {
    pub path: PathBuf,
    /// The index of the operand on the line that led here.
    pub operand: usize,
    pub state: State,
    pub is_archive: bool,
    /// Whether a script names this file and also does other things.
    pub is_in_complex_script: bool,
    pub objects: Range<usize>,
}

#[derive(Default)]
pub struct Inputs {
    pub files: Vec<File>,
    pub objects: Vec<Object>,
}

fn under_sysroot(line: &Line, path: &Path) -> PathBuf {
    let bytes = path.as_os_str().as_bytes();
    match bytes.strip_prefix(b"=").or(bytes.strip_prefix(b"$SYSROOT")) {
        Some(rest) => [line.sysroot.as_os_str(), OsStr::from_bytes(rest)]
            .into_iter()
            .collect::<OsString>()
            .into(),
        None => path.to_owned(),
    }
}

fn search(line: &Line, names: &[OsString]) -> Option<PathBuf> {
    let directories = line.search_path.iter().map(|directory| under_sysroot(line, directory));
    directories
        .flat_map(|directory| names.iter().map(move |name| directory.join(name)))
        .find(|path| path.is_file())
}

fn locate(line: &Line, name: &Name, state: State, script: Option<&Path>) -> Option<PathBuf> {
    match (name, script) {
        (Name::Library(library), _) => match library.as_bytes().strip_prefix(b":") {
            Some(exact) => search(line, &[OsStr::from_bytes(exact).into()]),
            None => {
                let names = [".so", ".a"].map(|suffix| {
                    [OsStr::new("lib"), library, OsStr::new(suffix)].into_iter().collect()
                });
                search(line, &names[state.static_only.into()..])
            }
        },
        (Name::Path(path), None) => Some(path.clone()),
        (Name::Path(path), Some(script)) => {
            let is_in_sysroot =
                !line.sysroot.as_os_str().is_empty() && script.starts_with(&line.sysroot);
            let rooted = path
                .strip_prefix("/")
                .ok()
                .filter(|_| is_in_sysroot)
                .map(|path| line.sysroot.join(path));
            let candidates = [
                rooted,
                script.parent().map(|directory| directory.join(path)),
                Some(under_sysroot(line, path)),
            ];
            candidates
                .into_iter()
                .flatten()
                .find(|path| path.is_file())
                .or_else(|| search(line, &[path.into()]))
        }
    }
}

impl Inputs {
    pub fn open(line: &Line) -> Self {
        let mut inputs = Self::default();
        for (index, operand) in line.operands.iter().enumerate() {
            if let Some(path) = locate(line, &operand.name, operand.state, None) {
                inputs.add(line, path, index, operand.state, &mut Vec::new());
            }
        }
        inputs
    }

    /// `scripts` are those that led here, each with whether it does more than name inputs.
    fn add(
        &mut self,
        line: &Line,
        path: PathBuf,
        operand: usize,
        state: State,
        scripts: &mut Vec<(PathBuf, bool)>,
    ) {
        let Some(data) = map(&path) else { return };
        let (file, first) = (self.files.len(), self.objects.len());
        let archive = ArchiveFile::parse(data).ok();
        if let Some(archive) = archive {
            for member in archive.members().map_while(Result::ok) {
                let beside = || map(&path.parent()?.join(OsStr::from_bytes(member.name())));
                let contents = if member.is_thin() { beside() } else { member.data(data).ok() };
                self.objects.push(Object::new(
                    file,
                    &path,
                    Some(member.name()),
                    contents.unwrap_or_default(),
                ));
            }
        } else if data.starts_with(&object::elf::ELFMAG) || data.starts_with(crate::bitcode::MAGIC)
        {
            self.objects.push(Object::new(file, &path, None, data));
        } else if scripts.len() < DEEPEST_SCRIPT
            && scripts.iter().all(|(script, _)| *script != path)
        {
            let script = Script::parse(data);
            let state = State {
                group: state.group.or(Some(line.operands[operand].arguments.start)),
                ..state
            };
            scripts.push((path.clone(), script.has_other_commands));
            for named in
                script.inputs.iter().filter_map(|name| locate(line, name, state, Some(&path)))
            {
                self.add(line, named, operand, state, scripts);
            }
            scripts.pop();
            return;
        }
        let is_in_complex_script = scripts.iter().any(|&(_, is_complex)| is_complex);
        let objects = first..self.objects.len();
        self.files.push(File {
            path,
            operand,
            state,
            is_archive: archive.is_some(),
            is_in_complex_script,
            objects,
        });
    }

    /// An object's name, as a linker would print it.
    pub fn label(&self, object: usize) -> String {
        let object = &self.objects[object];
        let path = self.files[object.file].path.display();
        object.member.map_or(path.to_string(), |member| {
            format!("{path}({})", String::from_utf8_lossy(member))
        })
    }
}

/// Objects that the driver made for this link alone have not been through our compile step.
pub fn claim_temporary_objects(line: &Line) -> Result<()> {
    let temporary = std::env::temp_dir();
    line.operands.iter().try_for_each(|operand| match &operand.name {
        Name::Path(path) if path.parent() == Some(&temporary) => {
            crate::sections::claim_bitcode(path)
        }
        _ => Ok(()),
    })
}
