//! Who may write to a file.

use std::ffi::CStr;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

/// Whether a user other than this one and root can write to the file.
pub fn is_open_to_others(file: &Metadata) -> bool {
    // SAFETY: geteuid has no preconditions.
    let user = unsafe { libc::geteuid() };
    ![0, user].contains(&file.uid())
        || file.mode() & libc::S_IWOTH != 0
        || file.mode() & libc::S_IWGRP != 0 && !is_group_of_one(file.gid(), file.uid())
}

/// Many systems give each user a group of the same name, and let it write to new files.
fn is_group_of_one(group: u32, user: u32) -> bool {
    // SAFETY: each entry is null or valid until the next such call, and callers have one thread.
    unsafe {
        libc::getgrgid(group).as_ref().zip(libc::getpwuid(user).as_ref()).is_some_and(
            |(group, user)| {
                let name = CStr::from_ptr(user.pw_name);
                let mut members = (0..).map_while(|index| (*group.gr_mem.add(index)).as_ref());
                CStr::from_ptr(group.gr_name) == name
                    && members.all(|member| CStr::from_ptr(member) == name)
            },
        )
    }
}

/// While this lives, only their owner can write to the files that we and our children create.
pub struct PrivateFiles(libc::mode_t);

impl PrivateFiles {
    pub fn from_now_on() -> Self {
        let earlier = set_umask(0o022);
        set_umask(earlier | 0o022);
        Self(earlier)
    }
}

impl Drop for PrivateFiles {
    fn drop(&mut self) {
        set_umask(self.0);
    }
}

fn set_umask(mask: libc::mode_t) -> libc::mode_t {
    // SAFETY: umask has no preconditions.
    unsafe { libc::umask(mask) }
}
