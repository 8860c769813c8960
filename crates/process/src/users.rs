//! Who may write to a file.

use nix::sys::stat::{Mode, umask};
use nix::unistd::{Group, User, geteuid};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

const OTHERS_WRITE: Mode = Mode::S_IWGRP.union(Mode::S_IWOTH);

/// Whether a user other than this one and root can write to the file.
pub fn is_open_to_others(file: &Metadata) -> bool {
    let mode = Mode::from_bits_truncate(file.mode());
    ![0, geteuid().as_raw()].contains(&file.uid())
        || mode.contains(Mode::S_IWOTH)
        || mode.contains(Mode::S_IWGRP) && !is_group_of_one(file.gid(), file.uid())
}

/// Many systems give each user a group of the same name, and let it write to new files.
fn is_group_of_one(group: u32, user: u32) -> bool {
    let (Ok(Some(group)), Ok(Some(user))) =
        (Group::from_gid(group.into()), User::from_uid(user.into()))
    else {
        return false;
    };
    group.mem.iter().chain([&group.name]).all(|name| *name == user.name)
}

/// While this lives, only their owner can write to the files that we and our children create.
pub struct PrivateFiles(Mode);

impl PrivateFiles {
    pub fn from_now_on() -> Self {
        let earlier = umask(OTHERS_WRITE);
        umask(earlier | OTHERS_WRITE);
        Self(earlier)
    }
}

impl Drop for PrivateFiles {
    fn drop(&mut self) {
        umask(self.0);
    }
}
