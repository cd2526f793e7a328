//! Outcomes as a JUnit report.

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{Outcome, Status};

/// One suite for each image.
pub fn report<'a>(images: impl Iterator<Item = (&'a str, &'a [Outcome])>) -> anyhow::Result<String> {
    let mut report = Report::new("pinforge");
    for (image, outcomes) in images {
        let mut suite = TestSuite::new(image);
        for outcome in outcomes {
            let mut status = match outcome.status {
                Status::Passed => TestCaseStatus::success(),
                Status::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
                Status::Skipped => TestCaseStatus::skipped(),
            };
            status.set_message(outcome.detail.lines().next().unwrap_or_default()).set_description(&outcome.detail);
            let mut case = TestCase::new(&outcome.name, status);
            case.set_classname(image)
                .set_time(std::time::Duration::try_from_secs_f64(outcome.seconds).unwrap_or_default());
            suite.add_test_case(case);
        }
        report.add_test_suite(suite);
    }
    Ok(report.to_string()?)
}
