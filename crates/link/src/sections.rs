//! Changes the sections of an ELF file that hold bitcode.

use crate::elf::{CLANGS, Elf, OURS};
use anyhow::{Context, Result};
use enzyme_toolchain::Llvm;
use enzyme_toolchain::libraries::map;
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use std::borrow::Cow;
use std::path::Path;
use std::process::Command;

struct Editor<'a> {
    file: Elf<'a>,
    sections: Vec<(SectionHeader64<LE>, Cow<'a, [u8]>)>,
    names: usize,
}

impl<'a> Editor<'a> {
    fn of(file: Elf<'a>) -> Option<Self> {
        let sections = file
            .sections
            .iter()
            .map(|header| Some((*header, header.data(LE, file.data).ok()?.into())));
        Some(Self {
            file,
            sections: sections.collect::<Option<_>>()?,
            names: file.header.shstrndx(LE, file.data).ok()? as usize,
        })
    }

    fn name(&mut self, index: usize, name: &str) {
        let names = self.sections[self.names].1.to_mut();
        let start = names.len() as u32;
        names.extend(name.bytes().chain([0]));
        self.sections[index].0.sh_name.set(LE, start);
    }

    /// An object is laid out afresh. In a linked file, nothing that is unchanged may move.
    fn finish(mut self) -> Vec<u8> {
        let (mut header, is_linked) =
            (*self.file.header, self.file.header.e_type(LE) != elf::ET_REL);
        let mut data = self.file.data
            [..if is_linked { self.file.data.len() } else { size_of::<FileHeader64<LE>>() }]
            .to_vec();
        for (section, contents) in self.sections.iter_mut().skip(1) {
            if !is_linked || matches!(contents, Cow::Owned(_)) {
                data.resize(
                    data.len().next_multiple_of(section.sh_addralign(LE).clamp(1, 4096) as usize),
                    0,
                );
                section.sh_offset.set(LE, data.len() as u64);
                data.extend(contents.iter());
            }
            if let Cow::Owned(contents) = contents {
                section.sh_size.set(LE, contents.len() as u64);
            }
        }
        data.resize(data.len().next_multiple_of(8), 0);
        header.e_shoff.set(LE, data.len() as u64);
        if is_linked {
            header.e_shnum.set(LE, self.sections.len() as u16);
        }
        self.sections.iter().for_each(|(section, _)| data.extend(object::bytes_of(section)));
        data[..size_of::<FileHeader64<LE>>()].copy_from_slice(object::bytes_of(&header));
        data
    }
}

/// Gives an object's bitcode our section names, and marks it so that every linker leaves it out of
/// a program or shared library. Its record of how it was compiled loses this machine's paths.
pub fn with_bitcode_claimed(object: &[u8]) -> Option<Vec<u8>> {
    let file = Elf::parse(object)?;
    let (indices, mut editor) =
        ([file.find(CLANGS[0])?.0.0, file.find(CLANGS[1])?.0.0], Editor::of(file)?);
    for (index, name) in indices.into_iter().zip(OURS) {
        editor.name(index, name);
        let header = &mut editor.sections[index].0;
        header.sh_flags.set(LE, header.sh_flags(LE) | u64::from(elf::SHF_EXCLUDE));
    }
    let command = &mut editor.sections[indices[1]].1;
    *command = enzyme_derive::portable_command(command).into();
    Some(editor.finish())
}

pub fn claim_bitcode(path: &Path) -> Result<()> {
    map(path).and_then(with_bitcode_claimed).map_or(Ok(()), |data| Ok(fs_err::write(path, data)?))
}

/// Adds a section that is not loaded to a linked file.
pub fn add(path: &Path, name: &str, contents: &[u8]) -> Result<()> {
    let mut editor = map(path)
        .and_then(Elf::parse)
        .and_then(Editor::of)
        .with_context(|| format!("{} is not an ELF file with sections", path.display()))?;
    let mut header = editor.sections[0].0;
    header.sh_type.set(LE, elf::SHT_PROGBITS);
    editor.sections.push((header, contents.to_vec().into()));
    editor.name(editor.sections.len() - 1, name);
    Ok(fs_err::write(path, editor.finish())?)
}

/// For bitcode that could not be marked, as that which the linker's own LTO puts out.
pub fn remove_bitcode(program: &Path, llvm: &Llvm) -> Result<()> {
    if map(program).and_then(Elf::parse).is_none_or(|elf| elf.section(CLANGS[0]).is_empty()) {
        return Ok(());
    }
    let own = llvm.tool("llvm-objcopy");
    let mut objcopy = Command::new(if own.is_file() { &own } else { Path::new("objcopy") });
    objcopy.args(["-R", CLANGS[0], "-R", CLANGS[1]]).arg(Path::new(".").join(program));
    enzyme_process::check(&mut objcopy).context("cannot remove the bitcode from the output")
}
