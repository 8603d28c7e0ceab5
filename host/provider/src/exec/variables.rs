//! Gets variables to a command without putting them in its URL: a shell reads them from the first line of its input.

use crate::{IndexMap, ProviderError, Secret};

/// A shell's `read` takes one byte at a time from a pipe, so it leaves the rest of the input alone.
const READER: &str = "hodei_newline='\n'; IFS= read -r hodei_line && eval \"$hodei_line\" && exec \"$@\"";
/// Linux takes no longer variable.
const MAX_BYTES: usize = 128 << 10;

/// The words to put before the command, and the line to send before its input.
pub(super) fn preamble(env: &IndexMap<String, Secret>) -> Result<([String; 4], String), ProviderError> {
    let refuse = |why: &str| Err(ProviderError::InvalidRequest(format!("env: {why}")));
    let mut line = "export".to_owned();
    for (name, value) in env {
        if !name.starts_with(|c: char| !c.is_ascii_digit())
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        {
            return refuse("a name is letters, digits and `_`, and doesn't begin with a digit");
        } else if value.expose().contains('\0') {
            return refuse("a process can't be given a NUL byte: encode the value, or send it as input");
        }
        line += &format!(
            " {name}='{}'",
            value.expose().replace('\'', r"'\''").replace('\n', r#"'"$hodei_newline"'"#)
        );
    }
    if env.iter().map(|(name, value)| name.len() + value.expose().len() + 2).sum::<usize>() > MAX_BYTES {
        return refuse("the variables are over 128 KiB together: send large values as input");
    }
    Ok((["sh", "-c", READER, "sh"].map(str::to_owned), line + "\n"))
}
