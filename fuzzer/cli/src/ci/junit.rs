//! Checks as JUnit XML: a suite for each group.

use super::checks::{CiCheck, CiChecks, CiOutcome};
use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use std::collections::BTreeMap;

pub(super) fn render(title: &str, checks: &CiChecks) -> Result<String> {
    let mut suites = BTreeMap::new();
    for check in &checks.all {
        let suite = suites.entry(&check.group).or_insert_with(|| TestSuite::new(&check.group));
        suite.add_test_case(case(check));
    }
    let xml = Report::new(title).add_test_suites(suites.into_values()).to_string()?;
    // XML forbids these two, and the library lets them through.
    Ok(xml.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"))
}

fn case(CiCheck { group, name, outcome, message, detail }: &CiCheck) -> TestCase {
    let mut status = match outcome {
        CiOutcome::Broken => TestCaseStatus::non_success(NonSuccessKind::Error),
        CiOutcome::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        CiOutcome::Skipped => TestCaseStatus::skipped(),
        CiOutcome::Passed => TestCaseStatus::success(),
    };
    status.set_message(message).set_description(detail);
    let mut case = TestCase::new(name, status);
    case.set_classname(group);
    if *outcome == CiOutcome::Passed && !message.is_empty() {
        case.set_system_out(message);
    }
    case
}
