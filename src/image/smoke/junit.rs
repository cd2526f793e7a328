//! Outcomes as a JUnit report.

use super::{Outcome, Status};

/// Text for an element or an attribute. XML has no way to write most control characters, so colours are dropped whole.
fn escaped(text: &str) -> String {
    let plain = anstream::adapter::strip_str(text).to_string();
    let is_allowed = |one: &char| matches!(one, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..);
    handlebars::html_escape(&plain.chars().filter(is_allowed).collect::<String>())
}

fn counts<'a>(outcomes: impl Iterator<Item = &'a Outcome> + Clone) -> String {
    let count = |status: Status| outcomes.clone().filter(|outcome| outcome.status == status).count();
    let (skipped, failures) = (count(Status::Skipped), count(Status::Failed));
    format!(r#"tests="{}" skipped="{skipped}" errors="0" failures="{failures}""#, outcomes.count())
}

fn case(image: &str, Outcome { name, status, detail, seconds, .. }: &Outcome) -> String {
    let (message, text) = (escaped(detail.lines().next().unwrap_or_default()), escaped(detail));
    let inner = match status {
        Status::Passed => String::new(),
        Status::Failed => format!(r#"<failure message="{message}">{text}</failure>"#),
        Status::Skipped => format!(r#"<skipped message="{message}">{text}</skipped>"#),
    };
    format!("    <testcase name=\"{}\" classname=\"{image}\" time=\"{seconds:.3}\">{inner}</testcase>\n", escaped(name))
}

/// One suite for each image.
pub fn report(images: &[(&str, &[Outcome])]) -> String {
    let suite = |(image, outcomes): &(&str, &[Outcome])| {
        let image = escaped(image);
        let cases: String = outcomes.iter().map(|outcome| case(&image, outcome)).collect();
        format!("  <testsuite name=\"{image}\" {}>\n{cases}  </testsuite>\n", counts(outcomes.iter()))
    };
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"pinforge\" {}>\n{}</testsuites>\n",
        counts(images.iter().flat_map(|(_, outcomes)| *outcomes)),
        images.iter().map(suite).collect::<String>()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tests_output_stays_text() {
        assert_eq!(
            escaped("\u{1b}[31m</failure>\u{1b}[0m \"a\" & \u{0}b\u{ffff}\n"),
            "&lt;/failure&gt; &quot;a&quot; &amp; b\n"
        );
    }
}
