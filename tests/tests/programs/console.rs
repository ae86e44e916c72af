//! Tests of who may use the console, and what they may do.

use reqwest::{Client, RequestBuilder, Response, redirect::Policy};

use crate::harness::*;

const REPAIRS: &str = "/console/datasets/readings/repairs";

fn client() -> Client {
    Client::builder()
        .no_proxy()
        .tls_built_in_root_certs(false)
        .redirect(Policy::none())
        .build()
        .unwrap()
}

async fn answer(request: RequestBuilder) -> Response {
    let reply = request.send().await.unwrap();
    let policy = reply.headers()["content-security-policy"].to_str().unwrap();
    assert!(
        policy.starts_with("default-src 'none'")
            && policy.contains("frame-ancestors 'none'")
            && !policy.contains("unsafe")
    );
    reply
}

/// Starts `forebay console`. Returns the program, its base URL, and the URL that it printed.
async fn start(dev: &Dev, flags: &str) -> (Program, String, String) {
    let console = dev.in_background(&format!("console --port 0 --json {flags}"));
    let printed = async || serde_json::from_str::<serde_json::Value>(&console.output()).ok();
    let entry_url = on_loopback(wait_for("the console", printed).await["url"].as_str().unwrap());
    (console, entry_url.split("/console").next().unwrap().into(), entry_url)
}

#[tokio::test]
async fn dev_serves_the_console_only_on_loopback_and_to_its_own_pages() {
    let dev = Folder::new().dev("--no-schedule --allow-host tunnel.example").await;
    let client = client();
    let url = |path: &str| format!("{}{path}", dev.url);
    dev.prints(&url("/console")).await;
    assert_eq!(answer(client.get(url("/"))).await.headers()["location"], "/console");
    assert_eq!(answer(client.get(url("/console"))).await.status(), 200);

    let pause = || client.post(url(REPAIRS)).body("repair=Pause");
    let foreign = [
        client.get(url("/console")).header("host", "tunnel.example"),
        client.get(url("/console")).header("host", "172.17.0.1"),
        client
            .get(url("/console"))
            .header("sec-fetch-site", "cross-site")
            .header("sec-fetch-dest", "image"),
        pause(),
        pause().header("origin", "https://tunnel.example"),
        pause().header("origin", "http://127.0.0.1:5173"),
        pause().header("origin", "null"),
    ];
    for request in foreign {
        assert_eq!(answer(request).await.status(), 403);
    }

    let preview = answer(pause().header("origin", &dev.url)).await;
    let job = url(preview.headers()["location"].to_str().unwrap());
    for page in [job.clone(), url(&format!("{REPAIRS}?repair=Pause"))] {
        assert_eq!(answer(client.get(page)).await.status(), 200);
    }
    assert_eq!(dev.json("status").await["datasets"][0]["paused"], false);
    answer(client.post(job).header("origin", &dev.url)).await;
    wait_for("the pause", async || {
        (dev.json("status").await["datasets"][0]["paused"] == true).then_some(())
    })
    .await;
}

#[tokio::test]
async fn the_command_admits_one_browser_and_read_only_changes_nothing() {
    let dev = Dev::idle(&settings("")).await;
    let ((_console, base, entry_url), client) = (start(&dev, "--read-only").await, client());
    let url = |path: &str| format!("{base}{path}");
    for path in ["/console", "/console?key=0", "/console/console.css"] {
        assert_eq!(answer(client.get(url(path))).await.status(), 403, "{path}");
    }
    let admitted = answer(client.get(&entry_url)).await;
    let cookie = admitted.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    assert_eq!(answer(client.get(&entry_url)).await.status(), 403, "a second browser");
    assert_eq!(answer(client.get(url("/console")).header("cookie", cookie)).await.status(), 200);
    assert_eq!(
        answer(client.get(url("/console")).header("cookie", format!("{cookie}0"))).await.status(),
        403
    );

    let before = dev.stored_state().await;
    let post = |path: &str, form: &str| {
        answer(
            client
                .post(url(path))
                .header("cookie", cookie)
                .header("origin", &base)
                .body(form.to_owned()),
        )
    };
    let try_form = format!("sender=anonymous&text={}", readings(0..1));
    assert_eq!(post(REPAIRS, "repair=Pause").await.status(), 403);
    assert_eq!(
        post("/console/datasets/readings/try", &format!("do=send&{try_form}")).await.status(),
        403
    );
    let tried = post("/console/datasets/readings/try", &try_form).await;
    let trial =
        client.get(url(tried.headers()["location"].to_str().unwrap())).header("cookie", cookie);
    assert!(answer(trial).await.text().await.unwrap().contains("1 record"));
    assert_eq!(dev.stored_state().await, before);
}

#[cfg(unix)]
#[tokio::test]
async fn the_folder_of_dev_is_private_to_its_user() {
    use std::os::unix::fs::PermissionsExt;
    let dev = Dev::idle(&settings("")).await;

    assert_eq!(
        std::fs::metadata(dev.path(".forebay")).unwrap().permissions().mode() & 0o777,
        0o700
    );
}

#[tokio::test]
async fn the_try_page_reads_parquet() {
    use base64::{Engine, prelude::BASE64_STANDARD};
    use forebay_tests::parquet_files::{file, required, texts};
    let dev = Dev::idle(&settings("")).await;
    let rows = file("required binary id (STRING);", vec![required(texts(["a", "b"]))]);
    let form =
        [("sender", "anonymous"), ("name", "a.parquet"), ("file", &BASE64_STANDARD.encode(rows))];

    let post = reqwest::Client::new().post(format!("{}/console/datasets/readings/try", dev.url));
    let page =
        post.header("origin", &dev.url).form(&form).send().await.unwrap().text().await.unwrap();

    assert!(page.contains("2 records"), "{page}");
}
