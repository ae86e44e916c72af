//! Writes the settings of the two keys, and asks a question if the sample does not settle them.

use super::{
    fields::InferredFields,
    key::{KeyChoice, KeyUncertainty},
    sample::Sample,
    writer::{Question, SettingsWriter, string},
};
use crate::model::{
    ids::DatasetName,
    quoting::{counted, quoted},
};

/// These separators may stand between the parts of a key. The first that no value contains is used.
const SEPARATORS: [&str; 5] = ["#", "|", "~", "^", "\u{1f}"];
const TOPIC: &str = "key";
const NAMES: &str = "the fields' names, with commas between";

/// Writes the keys. Returns the columns that are in the key, or may be once a question is settled.
pub fn write(
    writer: &mut SettingsWriter<'_>,
    dataset: &DatasetName,
    sample: &Sample,
    fields: &InferredFields<'_>,
) -> Result<Vec<usize>, String> {
    if let Some(keys) = fields.own_keys {
        writer.comment("The items keep the keys that they have.");
        writer.line(r#"partition_key = { name = "pk", value = "{pk}" }"#);
        writer.line(r#"sort_key = { name = "sk", value = "{sk}" }"#);
        return Ok(keys.into());
    }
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
            (Vec::new(), writer.ask(offering(text.into(), &[]), "Put it in place of `FIELD`.", &[]))
        }
        Some(KeyChoice { parts, uncertainty }) => {
            let answer = match uncertainty {
                None => {
                    writer.comment(&format!(
                        "No two rows of the sample share {}. Check that this holds for all data: \
                         a later request's row replaces the item with its key.",
                        named(parts)
                    ));
                    None
                }
                Some(KeyUncertainty::MayBeShorter(shorter)) => {
                    let text = format!(
                        "Should a later row with the same {} replace the earlier one? The sample \
                         is too small to tell, so the key is {}, which keeps both.",
                        named(shorter),
                        named(parts)
                    );
                    writer.ask(offering(text, &[parts, shorter]), instead, &lines(shorter))
                }
                Some(KeyUncertainty::Corrections(names, repeats)) => {
                    let text = format!(
                        "Is a row that repeats {} a correction? The sample has {} like that, so \
                         the key is {}, which keeps them all.",
                        named(names),
                        counted(*repeats as u64, "row"),
                        named(parts)
                    );
                    writer.ask(offering(text, &[parts, names]), instead, &lines(names))
                }
                Some(KeyUncertainty::OnlyMeasures) => {
                    let text = format!(
                        "Does {} name a row? It is unique in the sample, but looks like a measure.",
                        named(parts)
                    );
                    writer.ask(offering(text, &[parts]), "If not, change the next two lines.", &[])
                }
                Some(KeyUncertainty::Repeats(repeats)) => {
                    let text = format!(
                        "Which fields name a row? No few are unique in the sample: with {}, \
                         a key is repeated in {}.",
                        named(parts),
                        counted(*repeats as u64, "row")
                    );
                    writer.ask(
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
    let offered = fields.key.iter().flat_map(KeyChoice::offers).find(|parts| {
        answer.is_some_and(|answer| {
            Vec::from_iter(parts.iter().map(|part| fields.name(*part))).join(",") == answer
        })
    });
    let parts = match (offered, answer) {
        (Some(parts), _) => parts.to_vec(),
        (None, Some(names)) => names.split(',').map(position).collect::<Result<_, _>>()?,
        (None, None) => parts,
    };
    for line in lines(&parts) {
        writer.line(line);
    }
    Ok(parts)
}

fn lines(
    dataset: &DatasetName,
    sample: &Sample,
    fields: &InferredFields<'_>,
    parts: &[usize],
) -> [String; 2] {
    let is_free = |mark: &&str| {
        parts
            .iter()
            .all(|part| sample.columns[*part].values.keys().all(|(_, text)| !text.contains(mark)))
    };
    let separator = SEPARATORS.into_iter().find(is_free).unwrap_or("#");
    let mut placeholders =
        Vec::from_iter(parts.iter().map(|part| format!("{{{}}}", fields.name(*part))));
    let prefix = dataset.as_str().to_uppercase();
    let partition = match parts.first() {
        None => format!("{prefix}#{{FIELD}}"),
        // A time series belongs in one partition, in which its items sort by time.
        Some(first) if fields.is_time(*first) => prefix,
        Some(_) => format!("{prefix}#{}", placeholders.remove(0)),
    };
    let sort = if placeholders.is_empty() { "ITEM".into() } else { placeholders.join(separator) };
    [("partition", "pk", partition), ("sort", "sk", sort)].map(|(key, name, value)| {
        format!("{key}_key = {{ name = \"{name}\", value = {} }}", string(&value))
    })
}
