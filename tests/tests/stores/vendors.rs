//! Tests of vendors' own signature schemes: the presets, and the schemes that
//! `docs/reference/signatures.md` describes in settings.

use base64::{Engine, prelude::BASE64_STANDARD};
use forebay_tests::{
    App, DATASET, Reply, TOKEN,
    faults::Fault,
    repository, token_hash,
    vendors::{Headers, Vendor, Vendor::*},
};
use hmac::{Hmac, KeyInit, Mac};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::support::*;

const VENDORS: [Vendor; 8] = [Stripe, GitHub, Shopify, Slack, Paddle, Zendesk, Typeform, Linear];
const REQUESTS: &str = "d/requests";

fn secret(vendor: Vendor) -> String {
    format!("whsec_{} secret", vendor.name())
}

/// Starts an app with a sender for each vendor. They all send to the dataset that the page's
/// example calls `answers`, which is renamed to `d` here.
async fn start() -> App {
    let page = std::fs::read_to_string(repository("docs/reference/signatures.md")).unwrap();
    let described = page.split("```toml\n").find(|block| block.contains("[senders.zendesk]"));
    let described = described.unwrap().split_once("```").unwrap().0;
    let mut settings = format!(
        "{DATASET}shared_keys = true\n{}",
        &described[described.find("[senders.").unwrap()..]
    );
    settings = settings.replace("\"answers\"", "'d'");
    for name in VENDORS[..5].iter().map(|vendor| vendor.name()) {
        let variable = name.to_uppercase();
        settings += &format!(
            "[senders.{name}]\nsignature = '{name}'\ndatasets = ['d']\n\
             webhook_secrets = [{{ env = '{variable}_SECRET' }}]\n"
        );
    }
    let secrets =
        VENDORS.map(|vendor| (format!("{}_SECRET", vendor.name().to_uppercase()), secret(vendor)));
    App::with_variables(&settings, &secrets.each_ref().map(|(a, b)| (a.as_str(), b.as_str()))).await
}

/// Returns an event that has its id and its time in every member in which some vendor puts them.
fn event(id: &str, time: Timestamp, tries_left: u8) -> String {
    let time = time.as_millisecond();
    json!({
        "id": id, "event_id": id, "ts": 1, "webhookTimestamp": time, "left": tries_left, "é": "é",
    })
    .to_string()
}

async fn send(app: &App, vendor: Vendor, id: &str, time: Timestamp, tries_left: u8) -> Reply {
    let body = event(id, time, tries_left);
    app.deliver(REQUESTS, &vendor.sign(&secret(vendor), id, time, &body), &body).await
}

async fn sender_of(app: &App, reply: &Reply) -> String {
    let id = reply.json["requestId"].as_str().expect(&reply.text).parse().unwrap();
    app.operator.queries().find(id).await.unwrap().unwrap().sender.to_string()
}

#[tokio::test(start_paused = true)]
async fn each_vendor_is_known_by_its_signature_and_gets_the_status_that_it_needs() {
    let app = start().await;
    for vendor in VENDORS {
        let reply = send(&app, vendor, &vendor.name(), app.clock.now(), 1).await;
        assert_eq!(sender_of(&app, &reply).await, vendor.name());
        assert_eq!(reply.status, if matches!(vendor, Paddle | Linear) { 200 } else { 202 });
    }
    app.process().await;
    assert_eq!(item_keys(&app).await.len(), VENDORS.len());
}

#[tokio::test(start_paused = true)]
async fn a_wrong_or_malformed_signature_is_refused_with_its_reason_and_stores_nothing() {
    let app = start().await;
    let now = app.clock.now();
    let body = event("a", now, 1);
    for vendor in VENDORS {
        let good = vendor.sign(&secret(vendor), "a", now, &body);
        // A signature is refused if it was made with another sender's secret, or with a guessed or
        // empty secret.
        let wrong = VENDORS.into_iter().filter(|other| *other != vendor).map(secret);
        for secret in wrong.chain(["secret".into(), String::new()]) {
            let reply = app.deliver(REQUESTS, &vendor.sign(&secret, "a", now, &body), &body).await;
            assert_refused(&reply, 401, "invalid_signature", "check the secret");
        }
        let reply = app.deliver(REQUESTS, &good, &format!("{body} ")).await;
        assert_refused(&reply, 401, "invalid_signature", "exact bytes");

        let whole = &good[0].1;
        let cut = (0..whole.len()).map(|end| whole[..end].to_owned());
        for signature in cut.chain(["é".into(), format!("{whole}00"), "t=1e99,v1=,ts=;h1".into()])
        {
            let mut headers = good.clone();
            headers[0].1 = signature;
            let reply = app.deliver(REQUESTS, &headers, &body).await;
            assert_refused(&reply, 401, "invalid_signature", good[0].0);
        }
    }
    let mut without_timestamp = Slack.sign(&secret(Slack), "a", now, &body);
    without_timestamp.pop();
    let reply = app.deliver(REQUESTS, &without_timestamp, &body).await;
    assert_refused(
        &reply,
        401,
        "invalid_signature",
        "`x-slack-request-timestamp`, which is missing",
    );
    assert_nothing_stored(&app).await;
}

#[tokio::test(start_paused = true)]
async fn a_signed_time_is_accepted_within_its_tolerance_in_either_direction() {
    let app = start().await;
    let tolerances = [(Stripe, 300), (Slack, 300), (Paddle, 300), (Zendesk, 86_400), (Linear, 60)];
    for (vendor, allowed) in tolerances {
        for side in [1, -1] {
            let off = |seconds: i64| app.clock.now() + SignedDuration::from_secs(side * seconds);
            let stale = send(&app, vendor, "stale", off(allowed + 2), 1).await;
            assert_refused(&stale, 401, "invalid_signature", &format!("{allowed} are allowed"));
            let fresh = send(&app, vendor, "fresh", off(allowed - 1), 1).await;
            assert_eq!(sender_of(&app, &fresh).await, vendor.name());
        }
    }
    app.process().await;
    assert_eq!(item_keys(&app).await, ["fresh/1"]);
}

#[tokio::test(start_paused = true)]
async fn stripe_may_send_several_signatures_and_only_v1_counts() {
    let app = start().await;
    let (now, body) = (app.clock.now(), ONE_ROW);
    let [old, new] =
        ["old", &secret(Stripe)].map(|key| Stripe.sign(key, "", now, body).remove(0).1);
    let right = new.split_once("v1=").unwrap().1;
    for (header, status) in
        [(format!("{old},v0={right}"), 401), (format!("{old},v1={right},v0=x"), 202)]
    {
        let reply = app.deliver(REQUESTS, &vec![("stripe-signature", header)], body).await;
        assert_eq!(reply.status, status);
    }
}

#[tokio::test(start_paused = true)]
async fn a_captured_delivery_authenticates_no_other_route() {
    let app = start().await;
    let headers = GitHub.sign(&secret(GitHub), "a", app.clock.now(), ONE_ROW);
    let id = app.deliver(REQUESTS, &headers, ONE_ROW).await.accepted();
    let described = Linear.sign(&secret(Linear), "a", app.clock.now(), ONE_ROW);
    let reply = app.deliver("d/validate", &described, ONE_ROW).await;
    assert_refused(&reply, 401, "missing_credentials", "only a POST to /requests");
    let borrowed: Vec<_> = headers.iter().map(|(name, value)| (*name, value.as_str())).collect();
    for (method, route) in [
        ("POST", "validate"),
        ("POST", "uploads"),
        ("GET", "requests"),
        ("GET", &format!("requests/{id}")),
        ("GET", &format!("requests/{id}/rows")),
    ] {
        let reply = app.call(method, &format!("/v1/datasets/d/{route}"), &borrowed, ONE_ROW).await;
        assert_refused(&reply, 401, "missing_credentials", "only a POST to /requests");
    }
}

#[tokio::test(start_paused = true)]
async fn a_signature_grants_only_its_senders_datasets_and_cannot_ask_for_a_snapshot() {
    let settings = format!(
        "{DATASET}snapshot = {{ scope = 'dataset', senders = ['a'] }}
        [datasets.e]\ntable = 'Other'\nwrite = 'replace'\n\
         partition_key = {{ name = 'id', value = '{{id}}' }}
        [senders.a]\nsignature = 'github'\nwebhook_secrets = [{{ env = 'A' }}]\ndatasets = ['d']
        [senders.b]\nsignature = 'github'\nwebhook_secrets = [{{ env = 'B' }}]\ndatasets = ['e']"
    );
    let app = App::with_variables(&settings, &[("A", "one"), ("B", "two\n")]).await;
    let [a, b] = ["one", "two"].map(|secret| GitHub.sign(secret, "1", app.clock.now(), ONE_ROW));
    assert_refused(&app.deliver(REQUESTS, &b, ONE_ROW).await, 403, "dataset_forbidden", "`b`");
    let asking = app.deliver("d/requests?snapshot=true", &a, ONE_ROW).await;
    assert_refused(&asking, 403, "snapshot_forbidden", "does not cover the URL");
    let unknown =
        app.deliver(REQUESTS, &Stripe.sign("one", "", app.clock.now(), ONE_ROW), ONE_ROW).await;
    assert_refused(&unknown, 401, "invalid_signature", "`signature = \"stripe\"`");
    assert_nothing_stored(&app).await;
    assert_eq!(sender_of(&app, &app.deliver("e/requests", &b, ONE_ROW).await).await, "b");
}

#[tokio::test(start_paused = true)]
async fn a_secret_that_is_blank_or_a_json_object_is_not_used_as_a_key() {
    let settings = format!(
        "{DATASET}[senders.a]\nsignature = 'github'\nwebhook_secrets = [{{ env = 'A' }}]\n\
         datasets = ['d']"
    );
    for secret in [" ", r#"{"secret":"x"}"#] {
        let app = App::with_variables(&settings, &[("A", secret)]).await;
        let headers = GitHub.sign(secret.trim(), "1", app.clock.now(), ONE_ROW);
        assert_refused(
            &app.deliver(REQUESTS, &headers, ONE_ROW).await,
            503,
            "unavailable",
            "secret",
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_description_can_name_another_algorithm_and_a_base64_secret() {
    fn mac<M: Mac + KeyInit>() -> String {
        hex::encode(
            M::new_from_slice(b"key").unwrap().chain_update(ONE_ROW).finalize().into_bytes(),
        )
    }
    let signatures = [("sha1", mac::<Hmac<sha1::Sha1>>()), ("sha512", mac::<Hmac<sha2::Sha512>>())];
    for (algorithm, _) in &signatures {
        let settings = format!(
            "{DATASET}[senders.a]\nwebhook_secrets = [{{ env = 'A' }}]\ndatasets = ['d']
            signature = {{ header = 'X-Mac', algorithm = '{algorithm}', secret = 'base64' }}"
        );
        let app = App::with_variables(&settings, &[("A", "a2V5")]).await;
        for (used, signature) in &signatures {
            let reply = app.deliver(REQUESTS, &vec![("x-mac", signature.clone())], ONE_ROW).await;
            assert_eq!(reply.status, if used == algorithm { 202 } else { 401 });
        }
    }
}

#[tokio::test(start_paused = true)]
async fn slacks_challenge_is_echoed_only_if_it_is_signed_and_is_not_stored() {
    let app = start().await;
    let body = r#"{"token":"t","challenge":"3eZ<b>\"","type":"url_verification"}"#;
    let sign = |vendor: Vendor, secret: &str| vendor.sign(secret, "1", app.clock.now(), body);
    let reply = app.deliver(REQUESTS, &sign(Slack, &secret(Slack)), body).await;
    assert_eq!((reply.status, &reply.json), (200, &json!({"challenge": "3eZ<b>\""})));
    assert_eq!(reply.headers["content-type"], "application/json");
    assert_eq!(app.deliver(REQUESTS, &sign(Slack, "wrong"), body).await.status, 401);
    assert_nothing_stored(&app).await;
    app.deliver(REQUESTS, &sign(GitHub, &secret(GitHub)), body).await.accepted();
}

#[tokio::test(start_paused = true)]
async fn a_redelivery_with_other_bytes_is_the_same_request_before_and_after_it_is_processed() {
    for vendor in VENDORS {
        let app = start().await;
        let id = async |event: &str, tries_left| {
            let reply = send(&app, vendor, event, app.clock.now(), tries_left).await;
            reply.json["requestId"].as_str().expect(&reply.text).to_owned()
        };
        let first = id("a", 3).await;
        assert_eq!(id("a", 2).await, first, "{vendor:?}");
        assert_eq!(app.stores.keys("pending/").await.len(), 1);
        assert_eq!(app.process().await.rows().total, 1);
        let items = app.stores.items().await;
        assert_eq!(items["a/1"]["left"], 3);
        wait(3600).await;
        assert_eq!(id("a", 1).await, first);
        assert_eq!((app.process().await.rows().total, app.stores.items().await), (0, items));
        app.assert_drained().await;
        assert_ne!(id("b", 3).await, first);
    }
}

/// Delivers an event twice and processes it, with a kill at the call whose number is `target`.
/// Returns `false` if there are fewer calls than that.
async fn redeliver_with_a_kill(target: usize, kill: Fault) -> bool {
    let settings = format!(
        "{DATASET}[senders.a]\nsignature = 'stripe'\nwebhook_secrets = [{{ env = 'A' }}]
        token_sha256 = ['{}']\ndatasets = ['d']",
        token_hash(TOKEN)
    );
    let app = App::with_variables(&settings, &[("A", &secret(Stripe))]).await;
    let (mut calls, mut ids, mut is_killed) = (0, Vec::new(), false);
    app.faults.set(move |call| {
        calls += 1;
        if calls == target { kill.clone() } else { call.failing_rows(|_| None) }
    });
    for tries_left in [2, 1] {
        let reply = app.killable(send(&app, Stripe, "a", app.clock.now(), tries_left)).await;
        is_killed |= reply.is_none();
        ids.extend(reply.map(|reply| reply.accepted()));
    }
    if is_killed {
        assert_eq!(app.summary(&ids[0]).await, "pending", "call {target}");
    }
    is_killed |= app.killable(app.process()).await.is_none();
    app.faults.clear();
    for _ in 0..2 {
        wait(600).await;
        app.process().await;
    }
    for id in &ids {
        assert_eq!((id, app.summary(id).await.as_str()), (&ids[0], "completed: 1 written"));
    }
    assert_eq!(item_keys(&app).await, ["a/1"], "call {target}");
    assert_eq!(app.stores.archived().await.len(), 1, "call {target}");
    app.assert_drained().await;
    is_killed
}

#[tokio::test(start_paused = true)]
async fn no_kill_loses_or_duplicates_a_delivery_that_arrives_twice() {
    for kill in [Fault::KillBefore, Fault::KillAfter] {
        let mut target = 1;
        while redeliver_with_a_kill(target, kill.clone()).await {
            target += 1;
        }
        assert!(target > 12, "only {target} calls were reached");
    }
}

fn basic(pair: &str) -> (&'static str, String) {
    ("authorization", format!("Basic {}", BASE64_STANDARD.encode(pair)))
}

#[tokio::test(start_paused = true)]
async fn a_token_may_be_a_password_or_an_api_key() {
    let app = App::start(DATASET).await;
    let asked = app.deliver(REQUESTS, &Headers::new(), ONE_ROW).await;
    let challenges: Vec<_> = asked.headers.get_all("www-authenticate").iter().collect();
    assert_eq!(challenges, ["Bearer", "Basic realm=\"Forebay\""]);
    let password = basic(&format!("any:{TOKEN}"));
    for (headers, code, words) in [
        (vec![basic("any:wrong")], "invalid_token", "not known"),
        (vec![basic(&format!("{TOKEN}:"))], "invalid_token", "as the password"),
        (vec![("authorization", "Basic ???".into())], "invalid_token", "as the password"),
        (vec![("x-api-key", token_hash(TOKEN))], "invalid_token", "not its hash"),
        // A browser would add a password that it remembers.
        (
            vec![password.clone(), ("origin", "https://a.example".into())],
            "missing_credentials",
            "`Origin`",
        ),
    ] {
        assert_refused(&app.deliver(REQUESTS, &headers, ONE_ROW).await, 401, code, words);
    }
    assert_nothing_stored(&app).await;
    for header in [password, basic(&format!(":{TOKEN}")), ("x-api-key", TOKEN.into())] {
        let reply = app.deliver(REQUESTS, &vec![header], ONE_ROW).await;
        assert_eq!(sender_of(&app, &reply).await, "default");
    }
}

#[tokio::test(start_paused = true)]
async fn a_bearer_token_is_tried_first_then_a_signature_then_a_password_or_an_api_key() {
    let app = start().await;
    let plain = App::start(DATASET).await;
    let [right, wrong] =
        [&secret(GitHub), "x"].map(|key| GitHub.sign(key, "1", app.clock.now(), ONE_ROW));
    let with = |signature: &Headers, header| [signature.as_slice(), &[header]].concat();
    let bearer = ("authorization", format!("Bearer {TOKEN}"));
    let key = ("x-api-key", TOKEN.to_owned());
    for (app, headers, sender) in [
        (&app, with(&right, bearer), "default"),
        (&app, with(&right, key.clone()), "github"),
        (&app, with(&right, basic("a:wrong")), "github"),
        // No sender of `plain` uses signatures, so the wrong signature is ignored.
        (&plain, with(&wrong, key.clone()), "default"),
    ] {
        assert_eq!(sender_of(app, &app.deliver(REQUESTS, &headers, ONE_ROW).await).await, sender);
    }
    let reply = app.deliver(REQUESTS, &with(&wrong, key), ONE_ROW).await;
    assert_refused(&reply, 401, "invalid_signature", "matches");
}
