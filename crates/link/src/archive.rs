//! Writes a copy of an archive with some members replaced.

use crate::inputs::{File, Inputs};
use crate::object::Object;
use anyhow::Result;
use ar_archive_writer::{
    ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember, ObjectReader, write_archive_to_stream,
};
use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::path::Path;

/// The default reader knows no bitcode, so LTO members would be missing from the index.
static READER: ObjectReader = ObjectReader {
    get_symbols: |data, add| {
        Object::symbols_in(data)
            .iter()
            .filter(|symbol| symbol.is_defined)
            .try_for_each(|symbol| add(symbol.name))?;
        Ok(true)
    },
    ..DEFAULT_OBJECT_READER
};

pub fn write(
    inputs: &Inputs,
    archive: &File,
    replacements: &BTreeMap<usize, Vec<Vec<u8>>>,
    path: &Path,
) -> Result<()> {
    let mut members = Vec::new();
    for index in archive.objects.clone() {
        let object = &inputs.objects[index];
        let name = String::from_utf8_lossy(object.member.unwrap_or_default());
        let contents = replacements
            .get(&index)
            .map_or(vec![object.data], |objects| objects.iter().map(Vec::as_slice).collect());
        let name = name.rsplit('/').next().unwrap_or_default();
        members.extend(
            contents.into_iter().map(|data| NewArchiveMember::new(data, &READER, name.to_owned())),
        );
    }
    let mut output = BufWriter::with_capacity(1 << 20, fs_err::File::create(path)?);
    write_archive_to_stream(&mut output, &members, ArchiveKind::Gnu, false, None)?;
    Ok(output.flush()?)
}
