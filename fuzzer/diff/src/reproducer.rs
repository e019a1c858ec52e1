//! Repeats cases with every client in a process of its own, where a crash or a hang costs nothing.

use crate::handle::DEPENDS_ON_HISTORY;
use crate::{ClientHandle, ClientSet, ComparisonSetup, LANE, export};
use anyhow::Result;
use dissent_chain::{Case, Depth, SealedCase};
use dissent_generate::simplify;
use dissent_oracle::{Check, Export, Fact, Finding, FindingKind, Reproducer, RunReport};
use dissent_util::Format;

pub struct CaseReproducer {
    setup: ComparisonSetup,
    client_set: ClientSet,
    /// Whether a case that shows nothing at `execute` depth goes on to the other.
    imports: bool,
}

impl CaseReproducer {
    pub fn new(setup: ComparisonSetup) -> Self {
        let start = |client| ClientHandle::in_own_process(client, setup.limits);
        let handles = setup.clients.iter().map(start).collect();
        Self { client_set: ClientSet::with_reference(handles, &setup), setup, imports: true }
    }
}

impl Reproducer for CaseReproducer {
    type Input = Case;
    type Sealed = SealedCase;

    const LANE: &'static str = LANE;
    const INPUT: Format = Format { name: "dissent-case", version: 2 };

    fn refresh(&mut self) {
        *self = Self::new(self.setup.clone());
    }

    /// Drops the slow clients that only swell the majority.
    fn focus(&mut self, finding: &Finding) {
        self.imports = finding.mismatch.facts.get(&Fact::Depth) != Some(&Depth::Execute.into());
        self.client_set.cache_tie_breaks();
        let handles = &mut self.client_set.handles;
        let dissents = |ClientHandle { client, .. }: &ClientHandle| {
            finding.dissenters.contains(&client.name) || finding.outvoted.contains(&client.name)
        };
        let took_a_side = |it: &ClientHandle| finding.mismatch.answer_of(&it.client.name).is_some();
        let majority =
            handles.iter().filter(|handle| took_a_side(handle) && !dissents(handle)).count();
        let mut spare = majority.saturating_sub(finding.dissenters.len() + 1);
        for index in (1..handles.len()).rev() {
            let (handle, votes) = (&handles[index], took_a_side(&handles[index]));
            if handle.client.embedded.is_none() && !dissents(handle) && (!votes || spare > 0) {
                spare -= usize::from(votes);
                handles.remove(index);
            }
        }
    }

    /// An import shows only that a block is refused, and a second answer only that something leaks.
    fn explains(candidate: &Finding, found: &Finding) -> bool {
        let is_at = |finding: &Finding, depth: Depth| {
            finding.mismatch.kind == FindingKind::Divergence
                && !finding.mismatch.breaks_rule()
                && finding.mismatch.facts.get(&Fact::Depth) == Some(&depth.into())
        };
        candidate.mismatch.cause.is(&DEPENDS_ON_HISTORY)
            && found.mismatch.kind == FindingKind::Divergence
            || is_at(candidate, Depth::Import) && is_at(found, Depth::Execute)
    }

    fn try_input(&mut self, case: &Case) -> Result<(SealedCase, RunReport)> {
        let mut at = |depth| -> Result<_> {
            Ok(match self.client_set.seal(case, depth)? {
                Ok(sealed) => {
                    let sealed = sealed.into_case();
                    let report = self.client_set.report(&sealed)?;
                    (sealed, report)
                }
                Err((so_far, vote)) => (so_far, RunReport::of(Check::Execution, [""; 0], vote)),
            })
        };
        let mut executed = at(Depth::Execute)?;
        if executed.1.is_finding() || !self.imports || !case.is_importable() {
            return Ok(executed);
        }
        let imported = at(Depth::Import)?;
        if imported.1.is_finding() {
            executed.0 = imported.0;
        }
        executed.1.merge(imported.1);
        Ok(executed)
    }

    fn replay(&mut self, sequence: &[SealedCase]) -> Result<RunReport> {
        sequence.iter().try_fold(RunReport::default(), |so_far, case| {
            so_far.then(|| self.client_set.report(case))
        })
    }

    fn simplify(&self, case: &Case, nth: usize) -> Option<Case> {
        simplify::simplify(case, nth)
    }

    fn prefixes(&self, case: &Case) -> Vec<Case> {
        simplify::prefixes(case)
    }

    fn exports(&mut self, case: &Case, finding: &Finding) -> Result<Vec<Export>> {
        export::fixtures(&mut self.client_set, case, finding)
    }
}
