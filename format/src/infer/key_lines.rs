//! Writes the two keys, and asks if the sample leaves them open.

use super::{
    fields::Fields,
    key::{Choice, Doubt},
    page::{Page, Question, string},
    sample::Sample,
};
use crate::model::{codes::quoted, ids::DatasetName};

/// Those that may stand between the parts of a key.
const SEPARATORS: [&str; 5] = ["#", "|", "~", "^", "\u{1f}"];
const TOPIC: &str = "key";
const NAMES: &str = "the fields' names, with commas between";

/// Gives the columns that are in the key, or may be once a question is settled.
pub fn write(
    page: &mut Page<'_>,
    dataset: &DatasetName,
    sample: &Sample,
    fields: &Fields<'_>,
) -> Result<Vec<usize>, String> {
    let lines = |parts: &[usize]| lines(dataset, sample, fields, parts);
    let named = |parts: &[usize]| {
        Vec::from_iter(parts.iter().map(|part| quoted(fields.name(*part)))).join(" + ")
    };
    let offering = |text: String, keys: &[&[usize]]| {
        keys.iter().fold(Question::new(TOPIC, text).or_other(NAMES), |question, parts| {
            question.choice(
                Vec::from_iter(parts.iter().map(|part| fields.name(*part))).join(","),
                named(parts),
            )
        })
    };
    let instead = "If so, use these two lines in place of the next two:";
    let (parts, answer) = match &fields.key {
        None => {
            let text =
                "Which field names a row? None has a short value in every row of the sample.";
            (Vec::new(), page.ask(offering(text.into(), &[]), "Put it in place of `FIELD`.", &[]))
        }
        Some(Choice { parts, doubt }) => {
            let answer = match doubt {
                None => {
                    page.comment(&format!(
                        "No two rows of the sample share {}. Check that this holds for all data: a later request's row replaces the item with its key.",
                        named(parts)
                    ));
                    None
                }
                Some(Doubt::MayBeShorter(shorter)) => {
                    let text = format!(
                        "Should a later row with the same {} replace the earlier one? The sample is too small to tell, so the key is {}, which keeps both.",
                        named(shorter),
                        named(parts)
                    );
                    page.ask(offering(text, &[parts, shorter]), instead, &lines(shorter))
                }
                Some(Doubt::Corrections(names, repeats)) => {
                    let text = format!(
                        "Is a row that repeats {} a correction? {repeats} rows of the sample do, so the key is {}, which keeps them all.",
                        named(names),
                        named(parts)
                    );
                    page.ask(offering(text, &[parts, names]), instead, &lines(names))
                }
                Some(Doubt::OnlyMeasures) => {
                    let text = format!(
                        "Does {} name a row? It is unique in the sample, but looks like a measure.",
                        named(parts)
                    );
                    page.ask(offering(text, &[parts]), "If not, change the next two lines.", &[])
                }
                Some(Doubt::Repeats(repeats)) => {
                    let text = format!(
                        "Which fields name a row? No few are unique in the sample: with {}, {repeats} rows repeat a key.",
                        named(parts)
                    );
                    page.ask(
                        offering(text, &[parts]),
                        "If that is not meant, change the next two lines.",
                        &[],
                    )
                }
            };
            (parts.clone(), answer)
        }
    };
    let position = |name: &str| {
        fields
            .position(name.trim())
            .ok_or_else(|| format!("the sample has no field {}", quoted(name)))
    };
    let offered = fields.key.iter().flat_map(Choice::offers).find(|parts| {
        answer.is_some_and(|answer| {
            Vec::from_iter(parts.iter().map(|part| fields.name(*part))).join(",") == answer
        })
    });
    let parts = match (offered, answer) {
        (Some(parts), _) => parts.to_vec(),
        (None, Some(names)) => names.split(',').map(position).collect::<Result<_, _>>()?,
        (None, None) => parts,
    };
    lines(&parts).into_iter().for_each(|line| page.line(line));
    Ok(parts)
}

fn lines(
    dataset: &DatasetName,
    sample: &Sample,
    fields: &Fields<'_>,
    parts: &[usize],
) -> [String; 2] {
    let is_free = |mark: &&str| {
        parts
            .iter()
            .all(|part| sample.columns[*part].values.keys().all(|(_, text)| !text.contains(mark)))
    };
    let separator = SEPARATORS.into_iter().find(is_free).unwrap_or("#");
    let mut holes = Vec::from_iter(parts.iter().map(|part| format!("{{{}}}", fields.name(*part))));
    let prefix = dataset.as_str().to_uppercase();
    let partition = match parts.first() {
        None => format!("{prefix}#{{FIELD}}"),
        // A series of times belongs in one partition, in which they sort.
        Some(first) if fields.is_time(*first) => prefix,
        Some(_) => format!("{prefix}#{}", holes.remove(0)),
    };
    let sort = if holes.is_empty() { "ITEM".into() } else { holes.join(separator) };
    [("partition", "pk", partition), ("sort", "sk", sort)].map(|(key, name, value)| {
        format!("{key}_key = {{ name = \"{name}\", value = {} }}", string(&value))
    })
}
