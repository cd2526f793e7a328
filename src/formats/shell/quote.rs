//! Text as one shell word.

/// One shell word that stands for exactly `text`.
pub fn quote(text: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-+./:,@=%".contains(c);
    if !text.is_empty() && text.chars().all(plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_word_survives_a_shell() {
        for text in ["", "a b", "it's", "$(id) `id` \"q\" \\", "*", "~"] {
            assert_eq!(shlex::split(&super::quote(text)), Some(vec![text.to_owned()]));
        }
    }
}
