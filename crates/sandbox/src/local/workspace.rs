//! Making and removing a workspace, whose content is a tenant's and may be changing.

use std::{
    ffi::CString,
    fs::DirBuilder,
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::{DirBuilderExt, MetadataExt, lchown},
    },
    path::Path,
    time::Duration,
};

use rustix::{
    fs::{AtFlags, CWD, Dir, Mode, OFlags, openat, renameat, unlinkat},
    io::Errno,
};

use super::plan::WRITABLE;

/// How often a removal starts again while the profile's last commands are being ended.
const ATTEMPTS: usize = 20;

pub(super) fn create(workspace: &Path, owner: Option<u32>) -> io::Result<()> {
    for (name, _) in WRITABLE {
        let folder = workspace.join(name);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        if owner.is_some() && Some(folder.metadata()?.uid()) != owner {
            lchown(folder, owner, owner)?;
        }
    }
    Ok(())
}

/// Removes a workspace if it exists, however deep it is and whatever its modes are. It follows no
/// link.
///
/// # Errors
///
/// If something in it cannot be removed.
pub fn remove_workspace(workspace: &Path) -> io::Result<()> {
    let top = match open_folder(CWD, workspace) {
        Err(Errno::NOENT) => return Ok(()),
        opened => opened?,
    };
    let mut moved = 0;
    let mut attempt = || flatten(&top, &mut moved).and_then(|()| std::fs::remove_dir(workspace));
    for _ in 1..ATTEMPTS {
        if attempt().is_ok() {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    attempt()
}

/// Empties `top`. Each folder is moved up into it first, so that depth costs no stack.
fn flatten(top: &OwnedFd, moved: &mut u64) -> io::Result<()> {
    let mut waiting = names(top)?;
    while let Some(name) = waiting.pop() {
        if unlinkat(top, &name, AtFlags::empty()).is_ok() {
            continue;
        }
        let folder = unlock(top, &name)?;
        for inner in names(&folder)? {
            if unlinkat(&folder, &inner, AtFlags::empty()).is_err() {
                *moved += 1;
                let new = CString::new(format!("{}-{moved}", std::process::id()))?;
                unlock(&folder, &inner)?;
                renameat(&folder, &inner, top, &new)?;
                waiting.push(new);
            }
        }
        unlinkat(top, &name, AtFlags::REMOVEDIR)?;
    }
    Ok(())
}

/// Opens a folder, and gives its owner all rights to it.
fn unlock(parent: &OwnedFd, name: &CString) -> io::Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    {
        use std::os::fd::AsRawFd;
        let held = openat(parent, name, FOLDER | OFlags::PATH, Mode::empty())?;
        rustix::fs::chmod(format!("/proc/self/fd/{}", held.as_raw_fd()), Mode::RWXU)?;
    }
    Ok(open_folder(parent, name)?)
}

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

pub(super) fn open_folder(
    parent: impl AsFd,
    name: impl rustix::path::Arg,
) -> Result<OwnedFd, Errno> {
    openat(parent, name, FOLDER, Mode::empty())
}

pub(super) fn names(folder: &OwnedFd) -> Result<Vec<CString>, Errno> {
    let all = Dir::read_from(folder)?.map(|entry| Ok(entry?.file_name().to_owned()));
    all.filter(|name| !matches!(name, Ok(name) if name == c"." || name == c"..")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hostile_tree_goes_and_what_it_links_to_stays() {
        let scratch = tempfile::tempdir().unwrap();
        let (workspace, kept) = (scratch.path().join("w"), scratch.path().join("kept"));
        create(&workspace, None).unwrap();
        create(&kept, None).unwrap();
        std::os::unix::fs::symlink(&kept, workspace.join("work/link")).unwrap();
        let mut folder = open_folder(CWD, workspace.join("work")).unwrap();
        for _ in 0..3000 {
            rustix::fs::mkdirat(&folder, "d", Mode::RWXU).unwrap();
            let inner = open_folder(&folder, "d").unwrap();
            rustix::fs::fchmod(std::mem::replace(&mut folder, inner), Mode::empty()).unwrap();
        }
        remove_workspace(&workspace).unwrap();
        assert!(!workspace.exists() && kept.join("work").is_dir());
    }
}
