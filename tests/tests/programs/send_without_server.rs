//! Tests of `forebay send --dry-run` with only a settings file.

use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn it_gives_the_answer_that_a_server_gives() {
    let dev = Dev::idle(&settings(NUMBER_SCORE)).await;
    let rows = format!("deviceId,time,score\na,{TIME},1\nb,{TIME},x\na,{TIME},2\nc,{TIME},0.75\n");
    let files = [
        ("a.csv", rows.as_str(), ""),
        ("b.csv", &rows, "--rows 9"),
        ("c.json", &readings(0..3), ""),
    ];

    for (name, content, flags) in files {
        dev.write(name, content);
        let command = format!("send {name} --dry-run --json {flags}");

        let served = dev.forebay(&command).await;
        let local = dev.forebay(&format!("{command} --config config/forebay.toml")).await;

        assert_eq!(local.status, served.status, "{name}");
        assert_eq!(local.json(), served.json(), "{name}");
    }
}

#[tokio::test]
async fn it_finds_the_usual_settings_and_fails_if_every_row_is_skipped() {
    let folder = Folder::new();
    let skipping = "skip_when = { field = \"score\", in = [0] }\npartition_key";
    folder.save_settings(&settings("").replace("partition_key", skipping));
    folder.write("some.json", readings(0..2));
    folder.write("none.json", readings(0..1));

    let some = folder.json("send some.json --dry-run").await;

    assert_eq!((&some["skipped"], &some["items"][0]["pk"]), (&json!(1), &json!("DEVICE#d1")));
    folder.forebay("send none.json --dry-run").await.exits(3).says("1 skipped");
    folder.forebay("send some.json --dry-run --snapshot").await.exits(1).says("takes no snapshots");
    folder.forebay("send some.json").await.exits(1).says("no `forebay dev` is running");
}

#[tokio::test]
async fn it_needs_the_sender_if_the_keys_could_be_of_several() {
    let folder = Folder::new();
    let sender = |name: &str| {
        format!("[senders.{name}]\ndatasets = ['readings']\ntoken_sha256 = ['{}']\n", sha256(name))
    };
    let keyed = settings("who = { type = 'string', meta = 'sender' }").replace("DEVICE", "{who}");
    folder.save_settings(&(keyed + &sender("north") + &sender("south")));
    folder.write("a.json", readings(0..1));

    folder.forebay("send a.json --dry-run").await.exits(1).says("one of north, south");
    folder.forebay("send a.json --dry-run --sender west").await.exits(1).says("one of north");
    folder.forebay("send a.json --dry-run --sender south").await.exits(0).says("south#d0");
}
