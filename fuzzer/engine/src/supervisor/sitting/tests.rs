use super::*;
use crate::OutFolder;
use dissent_chain::format::Format;
use dissent_oracle::{Check, Dispute, Export, Kind, Limits, RunReport};

const CAUSE: u8 = 1;
/// It differs only because it starts with the cause.
const SYMPTOM: u8 = 2;

struct Leaky;

fn report(input: u8) -> RunReport {
    let words = if input == CAUSE { "the cause" } else { "the symptom" };
    let dispute = Dispute::failure(Kind::Crash, Leaky::LANE, "a", words.into(), [].into());
    RunReport::of(Check::Execution, ["a"], Rules::default().judge(dispute))
}

fn id(input: u8) -> String {
    report(input).findings.remove(0).id
}

impl Judge for Leaky {
    type Input = u8;
    type Sealed = u8;

    const LANE: &'static str = "leaky";
    const INPUT: Format = Format { name: "byte", version: 1 };

    fn refresh(&mut self) {}

    fn try_input(&mut self, input: &u8) -> Result<(u8, RunReport)> {
        Ok((*input, report(*input)))
    }

    fn replay(&mut self, sequence: &[u8]) -> Result<RunReport> {
        Ok(report(sequence[0]))
    }

    fn simplify(&self, _: &u8, _: usize) -> Option<u8> {
        None
    }

    fn beginnings(&self, input: &u8) -> Vec<u8> {
        if *input == SYMPTOM { vec![CAUSE] } else { Vec::new() }
    }

    fn exports(&mut self, _: &u8, _: &Finding) -> Result<Vec<Export>> {
        Ok(Vec::new())
    }
}

/// Takes in what is stored and these suspects. Gives the symptoms, and the folders that are left.
fn run(out: &Path, urgency: Urgency, inputs: &[u8]) -> (BTreeMap<String, String>, Vec<String>) {
    let (out, clients) = (OutFolder(out.into()), [("a".into(), "1".into())].into());
    let origin = Origin { clients, limits: Limits::default(), seed: 0, first_seen_s: 0.0 };
    let (docket, mut session) = (Docket::new(out.clone()), session(Leaky, Rules::default()));
    docket.record().urgency = urgency;
    super::super::court::inherit(&docket, |_| true).unwrap();
    let suspect = |&input: &u8| Suspect::<Leaky> {
        finding: report(input).findings.remove(0),
        input,
        history: Vec::new(),
    };
    submit(inputs.iter().map(suspect).collect(), &origin, &docket).unwrap();
    let jobs = std::mem::take(&mut docket.record().jobs);
    jobs.into_iter().for_each(|(_, job)| session.hear(job, &origin, &docket).unwrap());
    let ids = store::list(&out.findings()).unwrap().into_iter().map(|it| it.0.finding.id);
    let symptoms = docket.record().accounts.symptoms.clone();
    (symptoms, ids.collect())
}

#[test]
fn a_new_symptom_gives_way_to_its_cause_and_is_named() {
    for inputs in [&[SYMPTOM][..], &[CAUSE, SYMPTOM]] {
        let out = tempfile::tempdir().unwrap();
        let expected = ([(id(SYMPTOM), id(CAUSE))].into(), vec![id(CAUSE)]);
        assert_eq!(run(out.path(), Urgency::None, inputs), expected);
    }
}

#[test]
fn a_stored_symptom_keeps_its_folder() {
    let out = tempfile::tempdir().unwrap();
    assert_eq!(run(out.path(), Urgency::CalledOff, &[SYMPTOM]).1, [id(SYMPTOM)]);
    let (symptoms, ids) = run(out.path(), Urgency::None, &[]);
    assert_eq!(symptoms, [(id(SYMPTOM), id(CAUSE))].into());
    assert!(ids.contains(&id(SYMPTOM)) && ids.contains(&id(CAUSE)), "{ids:?}");
}
