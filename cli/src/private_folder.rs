//! Creates the folders that hold senders' data.

use std::{fs, io, path::Path};

/// Creates a folder if it is missing, and lets only its user read it.
pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    #[cfg(unix)]
    fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    Ok(())
}
