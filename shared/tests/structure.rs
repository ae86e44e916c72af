//! What holds of the library as a whole.

use std::{fs, path::Path};

use forebay_core::{Environment, Forebay, Run, lambda};

/// Each room's name, in the order of `lib.rs`.
fn rooms(source: &Path) -> Vec<String> {
    let lib = fs::read_to_string(source.join("lib.rs")).unwrap();
    let declared =
        lib.lines().filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod "));
    declared.map(|name| name.trim_end_matches(';').into()).collect()
}

/// The text of a file, or of all files under a folder.
fn text_of(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| text_of(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path.with_extension("rs")).unwrap(),
    }
}

/// The first name of each path that starts with `crate::`.
fn imports(text: &str) -> Vec<String> {
    let first_name = |path: &str| {
        path.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().map(String::from)
    };
    let mut names = Vec::new();
    for path in text.split("crate::").skip(1) {
        let Some(group) = path.strip_prefix('{') else {
            names.extend(first_name(path));
            continue;
        };
        names.extend(first_name(group));
        let mut depth = 1;
        for (at, mark) in group.match_indices(['{', '}', ',']) {
            match mark {
                "{" => depth += 1,
                "}" if depth == 1 => break,
                "}" => depth -= 1,
                _ => names.extend(
                    first_name(&group[at + 1..]).filter(|name| depth == 1 && !name.is_empty()),
                ),
            }
        }
    }
    names
}

#[test]
fn a_room_imports_only_from_the_rooms_above_it() {
    let sample = "use crate::{a::{B, C}, d,\n}; crate::E::f()";
    assert_eq!(imports(sample), ["a", "d", "E"]);

    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let rooms = rooms(&source);
    assert!(rooms.len() > 10, "lib.rs was not understood");
    for (index, room) in rooms.iter().enumerate() {
        for import in imports(&text_of(&source.join(room))) {
            assert!(
                rooms[..=index].contains(&import),
                "{room} imports crate::{import}, which is not above it in lib.rs"
            );
        }
    }
}

/// This is checked by compiling: a server's handler can await every public future.
#[expect(dead_code)]
fn public_futures_are_send(
    forebay: &Forebay,
    run: &Run,
    environment: Environment,
    id: forebay_core::RequestId,
    dataset: &forebay_core::DatasetName,
) {
    fn is_send(_: impl Future + Send) {}
    is_send(forebay_core::aws_config(|name| environment.variable(name)));
    is_send(Forebay::connect(environment));
    is_send(forebay.process(run));
    is_send(forebay.process_waiting(run));
    is_send(forebay.retry(run));
    is_send(forebay.redrive(run));
    is_send(forebay.discard(run));
    is_send(forebay.replay(run));
    is_send(forebay.set_paused(dataset, true));
    is_send(forebay.find(id));
    is_send(forebay.requests(&run.selection, None, 1));
    is_send(forebay.overview(&run.selection));
    is_send(forebay.check_tables());
    is_send(forebay.cancel(id, run));
    is_send(forebay.reset(dataset, &[], run));
    is_send(forebay.reset_scope(dataset, &[], run));
    is_send(forebay.explain(dataset, &[], None));
    is_send(forebay.refusals(&run.selection));
    is_send(forebay.examine(forebay_core::Role::Retry));
    is_send(lambda::receive());
    is_send(lambda::process());
    is_send(lambda::retry());
}
