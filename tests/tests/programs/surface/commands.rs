//! Lists the commands and their flags, from the binary's own help and usage errors.

use crate::harness::Folder;

pub async fn facts(folder: &Folder) -> Vec<String> {
    let (mut facts, mut commands) = (Vec::new(), vec![String::new()]);
    while let Some(command) = commands.pop() {
        let help = folder.forebay(&format!("{command} -h")).await.exits(0).stdout;
        let mut own = vec![String::new()];
        for entry in entries(&help, "Commands:").iter().filter(|entry| entry[0] != "help") {
            commands.push(format!("{command} {}", entry[0]));
        }
        for (position, entry) in (1..).zip(entries(&help, "Arguments:")) {
            own.push(format!(" takes argument {position}"));
            own.extend(entry[0].starts_with('[').then(|| format!(" can omit argument {position}")));
        }
        for entry in entries(&help, "Options:") {
            own.extend(flag_facts(folder, &command, &entry).await);
        }
        facts.extend(own.iter().map(|fact| format!("forebay{command}{fact}")));
    }
    facts
}

/// Returns the words of each entry under a heading. A line that is indented further continues an
/// entry.
fn entries<'a>(help: &'a str, heading: &str) -> Vec<Vec<&'a str>> {
    const DEEPEST_ENTRY: usize = "  -h, ".len();
    let lines = help.lines().skip_while(|line| *line != heading).skip(1);
    let mut entries = Vec::<Vec<_>>::new();
    for line in lines.take_while(|line| !line.is_empty()) {
        if line.len() - line.trim_start().len() <= DEEPEST_ENTRY {
            entries.push(Vec::new());
        }
        entries.last_mut().unwrap().extend(line.split_whitespace());
    }
    entries
}

async fn flag_facts(folder: &Folder, command: &str, entry: &[&str]) -> Vec<String> {
    let short = entry[0].strip_suffix(',');
    let (long, rest) = entry[usize::from(short.is_some())..].split_first().unwrap();
    let takes_value = rest.first().is_some_and(|word| word.starts_with('<'));
    let mut facts = vec![if takes_value { "takes a value" } else { "is a switch" }.to_owned()];
    facts.extend(short.map(|short| format!("is also {short}")));
    let variable = rest.iter().skip_while(|word| **word != "[env:").nth(1);
    facts.extend(variable.map(|name| format!("reads {}", name.trim_end_matches(['=', ']']))));
    if takes_value {
        // The help omits some lists of values, but a usage error has them. With -h, nothing is run.
        let refusal = folder.forebay(&format!("{command} {long} ? -h")).await.stderr;
        facts.extend(values_in(&refusal).map(|value| format!("takes {value}")));
    }
    facts.iter().map(|fact| format!(" {long} {fact}")).collect()
}

/// Returns the values that a usage error lists, in either clap's wording or serde's.
fn values_in(refusal: &str) -> impl Iterator<Item = &str> {
    let openings = ["[possible values: ", "expected one of "];
    let list = openings.iter().find_map(|opening| refusal.split_once(opening)?.1.lines().next());
    list.into_iter().flat_map(|list| list.split(", ")).map(|value| value.trim_matches(['`', ']']))
}
