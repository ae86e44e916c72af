//! Tests of snapshots and deletes from the command line.

use forebay_tests::{
    mirror::{DELETES, SNAPSHOTS, catalogue, many, products},
    repository,
};

use crate::harness::{Dev, Folder};

#[tokio::test]
async fn the_catalogue_example_runs_as_its_page_says() {
    let folder = Folder::new();
    let read = |path: &str| std::fs::read_to_string(repository(path)).unwrap();
    for name in ["catalogue.toml", "catalogue.csv", "catalogue-next-day.csv"] {
        let path = format!("docs/examples/{name}");
        folder.write(&path, read(&path));
    }
    let dev = folder.dev("--config docs/examples/catalogue.toml --interval 1").await;
    let page = read("docs/guides/mirror-a-source.md");
    let commands = page.lines().filter_map(|line| line.strip_prefix("forebay ")?.split('#').next());
    let mut outputs = Vec::new();
    for command in
        commands.filter(|command| command.contains("catalogue") && !command.starts_with("dev"))
    {
        outputs.push(dev.forebay(command).await.exits(0).stdout);
    }

    assert!(outputs[2].starts_with("1 added, 1 changed, 1 removed, 1 unchanged\n"), "{outputs:?}");
    assert!(outputs[2].contains(r#"- ["SELLER#acme","SKU#0044"]"#), "{outputs:?}");
    assert!(outputs[2].contains(r#""price" from "12.5" to "11.9""#), "{outputs:?}");
    let receipt = "2 written, 1 unchanged; 1 item removed";
    assert!(outputs[3].contains(receipt) && page.contains(receipt), "{outputs:?}");
    dev.prints(receipt).await;
    dev.forebay("diff docs/examples/catalogue.csv").await.exits(1).says("one of acme, globex");
}

#[tokio::test]
async fn a_held_snapshot_is_shown_and_let_through() {
    let dev = Dev::idle(&catalogue("replace", &format!("{DELETES}{SNAPSHOTS}"))).await;
    dev.write("whole.json", products(&many(0..30, 1)));
    dev.write("cut.json", products(&(many(0..5, 1) + "-p00005")));
    dev.json("send whole.json --param rev=1").await;
    dev.forebay("process").await.exits(0).says("1 request finished");
    dev.forebay("diff cut.json").await.exits(1).says("--param rev=");
    dev.forebay("diff cut.json --param rev=2 --limit 2")
        .await
        .exits(3)
        .says("- and 23 more")
        .says("25 of the 30");
    dev.forebay("send cut.json --param rev=2 --dry-run")
        .await
        .exits(0)
        .says(r#"delete {"pk":"north","sk":"p00005"}"#);

    let id = dev.json("send cut.json --snapshot --param rev=2").await["requestId"].take();
    let id = id.as_str().unwrap();
    dev.forebay("process").await.exits(3).says("held");
    dev.forebay("status").await.exits(0).says("too_many_deletes (1)");
    dev.forebay("redrive --allow-deletes").await.exits(2).says("--request");
    assert_eq!(dev.item_count().await, 30);

    dev.forebay(&format!("redrive --request {id} --allow-deletes")).await.exits(0);
    dev.forebay("process").await.exits(0).says("1 deleted, 5 unchanged; 24 items removed");
    assert_eq!(dev.item_count().await, 5);
}
