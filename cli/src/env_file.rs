//! The `env` file, in which `forebay dev` leaves its variables for shells and for other commands.

use std::{fs::File, path::Path};

use anyhow::{Context, Result};

/// The name of the file of variables, in the data folder.
pub const ENV_FILE: &str = "env";
/// The name of the file in the data folder that `forebay dev` keeps locked while it runs.
pub const LOCK_FILE: &str = "lock";
/// The variable that holds the data folder of the `forebay dev` that wrote the file.
pub const DEV_FOLDER: &str = "FOREBAY_DEV_FOLDER";
/// The variable that holds the process id of the `forebay dev` that wrote the file.
pub const DEV_PROCESS: &str = "FOREBAY_DEV_PROCESS";

/// Returns the variables of the `forebay dev` that is running on `folder`.
pub fn dev_variables(folder: &Path) -> Result<Vec<(String, String)>> {
    let not_running = || {
        format!(
            "no `forebay dev` is running on {}; start one, or give --data DIR or --stack NAME",
            folder.display()
        )
    };
    // The file outlives a killed server, whose ports another program may have taken since.
    let is_running =
        File::open(folder.join(LOCK_FILE)).is_ok_and(|lock| lock.try_lock_shared().is_err());
    let path = folder.join(ENV_FILE);
    let text = if is_running { std::fs::read_to_string(&path).ok() } else { None };
    parse_exports(&text.with_context(not_running)?)
        .with_context(|| format!("{} is damaged; start `forebay dev` again", path.display()))
}

/// Formats variables as lines for a shell to source.
pub fn export_lines(variables: &[(String, String)]) -> String {
    variables.iter().map(|(name, value)| format!("export {name}={}\n", quote(value))).collect()
}

/// Reads what [`export_lines`] wrote. Returns `None` if a quotation is not closed.
fn parse_exports(text: &str) -> Option<Vec<(String, String)>> {
    let words = shlex::split(text)?;
    // Each word is either `export` or an assignment.
    let assignments = words.iter().filter_map(|word| word.split_once('='));
    Some(assignments.map(|(name, value)| (name.into(), value.into())).collect())
}

/// Quotes a path or an argument, if necessary, so that a shell reads it as one word.
pub fn quote(value: &str) -> String {
    shlex::try_quote(value).expect("a path or an argument cannot hold a NUL").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_back_as_they_were_written() {
        let values = ["", "http://[::1]:80", "/a b/it's", "\"$HOME\" `x` \\ #!", "a=b\nc", "가"];
        let variables = values.map(|value| ("NAME".to_owned(), value.to_owned()));

        assert_eq!(parse_exports(&export_lines(&variables)).unwrap(), variables);
    }

    #[test]
    fn a_file_from_an_earlier_release_is_read() {
        let text = "export A=/가,b\nexport B='/it'\\''s a\\\\b $c'\nexport C=\nexport D=1\n";
        let expected = [("A", "/가,b"), ("B", r"/it's a\\b $c"), ("C", ""), ("D", "1")];

        assert_eq!(
            parse_exports(text).unwrap(),
            expected.map(|(name, value)| (name.to_owned(), value.to_owned()))
        );
    }
}
