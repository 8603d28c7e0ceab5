//! Keeps other people's text harmless, and helps with near misses.

/// The longest message kept from a plugin or from Kubernetes, in bytes.
pub const MAX_MESSAGE: usize = 1024;

/// Whether a terminal or a log viewer would act on `c` rather than show it.
pub fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` as one line of at most about `max` bytes, with no control characters.
pub fn one_line(text: &str, max: usize) -> String {
    let text = text.trim();
    if text.len() <= max && text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.to_owned();
    }
    let kept = &text[..text.floor_char_boundary(max)];
    let mut line = String::with_capacity(kept.len());
    line.extend(kept.chars().map(|c| if c.is_whitespace() { ' ' } else { c }).filter(|c| !is_control(*c)));
    if kept.len() < text.len() {
        line.push('…');
    }
    line
}

/// `text` as a message: one line, capped at [`MAX_MESSAGE`].
pub fn message(text: &str) -> String {
    one_line(text, MAX_MESSAGE)
}

/// `text` in backticks, safe to put in a message.
pub fn quoted(text: &str) -> String {
    format!("`{}`", one_line(text, 200))
}

/// The one of `known` that `wrong` is probably a slip for.
pub fn nearest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = one_line(wrong, 100).to_lowercase();
    let most = (wrong.len() / 3).max(1);
    let close = known.into_iter().filter(|name| name.len().abs_diff(wrong.len()) <= most);
    let (distance, name) =
        close.map(|name| (strsim::osa_distance(&wrong, &name.to_lowercase()), name)).min()?;
    (distance <= most).then_some(name)
}

/// What to try in place of `wrong`: the nearest of `known`, or else a few of them.
pub fn suggest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    match nearest(wrong, known.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None if known.is_empty() => "there are none to choose from".to_owned(),
        None if known.len() > 24 => format!("use one of {}, …", known[..24].join(", ")),
        None => format!("use one of {}", known.join(", ")),
    }
}

/// Whether `text` matches `pattern`, in which `*` stands for any run of characters.
pub fn glob(pattern: &str, text: &str) -> bool {
    // Most patterns are a few letters, for which the general search takes longer to set up than to run.
    let Some(star) = pattern.bytes().position(|byte| byte == b'*') else { return pattern == text };
    let (head, pattern) = (&pattern[..star], &pattern[star + 1..]);
    if pattern.is_empty() {
        return text.starts_with(head);
    }
    let (middle, tail) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    text.strip_prefix(head)
        .and_then(|rest| rest.strip_suffix(tail))
        .and_then(|rest| middle.split('*').try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)))
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_line_drops_what_a_terminal_would_act_on() {
        assert_eq!(one_line("a\x1b[31m\nb\u{202e}\u{9b}c", 100), "a[31m bc");
        assert_eq!(one_line("ééé", 3), "é…");
    }

    #[test]
    fn suggests_the_nearest_name_or_lists_them() {
        assert_eq!(suggest("imgae", ["image", "args"]), "did you mean `image`?");
        assert_eq!(suggest("zzz", ["image", "args"]), "use one of image, args");
    }

    #[test]
    fn globs_match_whole_texts() {
        for (pattern, text, matches) in [
            ("*", "", true),
            ("a*a", "a", false),
            ("a*b*c", "a-b-b-c", true),
            ("a*b*c", "a-c", false),
            ("docker.io/*", "docker.io.evil/x", false),
            ("ci", "ci-cache", false),
        ] {
            assert_eq!(glob(pattern, text), matches, "{pattern} against {text}");
        }
    }
}
