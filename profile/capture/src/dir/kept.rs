//! What a clearing has set aside. A recording of several parts cannot tell in advance which records
//! it will replace, so the earlier ones are kept until it has ended.

use std::fs;
use std::path::Path;

use super::table::Origin;
use super::{CaptureDir, CaptureFile};
use crate::file_path::{entries, name_of};
use crate::folder_of;
use crate::ownership::{SetAside, is_ours};

/// Files and folders that have been renamed. Dropping it tells the user of those that remain.
#[derive(Debug, Default)]
pub(super) struct Kept(pub(super) Vec<SetAside>);

impl Kept {
    /// Deletes them if nobody has changed any, and the new run has written all their records again.
    pub(super) fn delete_if_replaced(mut self) {
        if (self.0.iter()).all(|it| is_ours(&it.to) && is_replaced(&it.to, &it.from)) {
            self.0.retain(|it| match it.to.is_dir() {
                true => fs::remove_dir_all(&it.to).is_err(),
                false => fs::remove_file(&it.to).is_err(),
            });
        }
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.0.iter().for_each(|moved| ::log::warn!("{moved}"));
    }
}

fn is_replaced(earlier: &Path, new: &Path) -> bool {
    if earlier.is_dir() {
        return entries(earlier).all(|it| is_replaced(&it, &new.join(&*name_of(&it))));
    }
    let goes_with_timeline = |file| match file {
        // Counters from a further run are added only later.
        CaptureFile::Pmu => !CaptureDir::at(folder_of(earlier)).had_pmu(),
        _ => file.row().origin == Origin::Derived,
    };
    let name = name_of(new);
    let file = CaptureFile::named(&name).filter(|it| it.has_own_name(&name));
    new.is_file() || file.is_some_and(goes_with_timeline)
}
