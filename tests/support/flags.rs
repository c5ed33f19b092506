//! The flags that every service under test starts with.

use std::path::Path;

pub const ADMIN_TOKEN: &str = "test-admin-token";

/// `flags`, plus a free port, `data_dir` and the admin token unless `flags` has its own.
pub fn with_defaults(flags: &[&str], data_dir: &Path) -> Vec<String> {
    let defaults = [
        ["--listen", "127.0.0.1:0"],
        ["--data-dir", data_dir.to_str().unwrap()],
        ["--admin-token", ADMIN_TOKEN],
    ];
    let missing = defaults
        .iter()
        .filter(|[name, _]| !flags.contains(name))
        .flatten();
    flags
        .iter()
        .chain(missing)
        .map(|word| word.to_string())
        .collect()
}
