//! Tests of `forebay package`, with small files in place of the functions. `.ci/stack` deploys real ones.

use std::{
    collections::BTreeMap,
    fs,
    io::{Cursor, Write, read_to_string},
};

use forebay_tests::{policy::TEMPLATE, repository};
use serde_json::{Value, json};
use zip::{ZipArchive, ZipWriter, write::SimpleFileOptions};

use crate::harness::*;

const PACKAGE: &str = "package --functions functions.zip";
const ACCOUNT: &str = "${AWS::Region}:${AWS::AccountId}";

fn with_functions(settings: &str, edit_template: impl Fn(String) -> String) -> Folder {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, content: &str| {
        zip.start_file(name, SimpleFileOptions::DEFAULT.unix_permissions(0o755)).unwrap();
        zip.write_all(content.as_bytes()).unwrap();
    };
    add("template.yaml", &edit_template(fs::read_to_string(repository("template.yaml")).unwrap()));
    for name in ["receive", "process", "retry"] {
        add(&format!("arm64/{name}"), &format!("{name} for arm64"));
        add(&format!("x86_64/{name}"), &format!("{name} for x86_64"));
    }
    let folder = Folder::new();
    folder.write("functions.zip", zip.finish().unwrap().into_inner());
    folder.save_settings(settings);
    folder
}

fn repository_with(settings: &str) -> Folder {
    with_functions(settings, |template| template)
}

fn template_in(folder: &Folder) -> Value {
    json!(
        serde_yaml_ng::from_slice::<serde_yaml_ng::Value>(&folder.read("deploy/template.yaml"))
            .unwrap()
    )
}

async fn packaged(settings: &str) -> Value {
    let folder = repository_with(settings);
    folder.json(PACKAGE).await;
    template_in(&folder)
}

fn statements<'a>(template: &'a Value, role: &str) -> &'a [Value] {
    let policy = &template["Resources"][role]["Properties"]["Policies"][0];
    policy["PolicyDocument"]["Statement"].as_array().unwrap()
}

/// Returns the resources of the role's statement that has this action, or null if none has.
fn granted(template: &Value, role: &str, action: &str) -> Value {
    let has_action =
        |statement: &&Value| statement["Action"].as_array().unwrap().contains(&json!(action));
    json!(
        statements(template, role).iter().find(has_action).map(|statement| &statement["Resource"])
    )
}

fn files_in(folder: &Folder) -> BTreeMap<String, Vec<u8>> {
    let entries =
        ["deploy", "deploy/artifacts"].map(|name| fs::read_dir(folder.path(name)).unwrap());
    let paths = entries.into_iter().flatten().map(|entry| entry.unwrap().path());
    let files = paths.filter(|path| path.is_file());
    files
        .map(|path| (path.file_name().unwrap().display().to_string(), fs::read(path).unwrap()))
        .collect()
}

fn secrets_of_added_senders() -> Value {
    json!({"!Sub": format!("arn:${{AWS::Partition}}:secretsmanager:{ACCOUNT}:secret:forebay/senders/*")})
}

fn signing_senders(secrets: impl Iterator<Item = String>) -> String {
    let sender = |(at, secret)| {
        format!("[senders.s{at}]\ndatasets = ['readings']\nwebhook_secrets = [{secret}]\n")
    };
    settings("").replacen('\n', "\nshared_keys = true\n", 1)
        + &String::from_iter(secrets.enumerate().map(sender))
}

#[tokio::test]
async fn each_function_gets_its_binary_and_a_layer_with_only_the_chosen_settings() {
    let folder = repository_with(&settings(""));
    folder.write("config/staging.toml", settings(NUMBER_SCORE));
    folder.json(&format!("{PACKAGE} --config config/staging.toml --architecture arm64")).await;

    let template = template_in(&folder);
    let only_file = |location: &Value| {
        let bytes = folder.read(&format!("deploy/{}", location.as_str().unwrap()));
        let mut zip = ZipArchive::new(Cursor::new(bytes)).unwrap();
        assert_eq!(zip.len(), 1);
        let file = zip.by_index(0).unwrap();
        (
            file.name().unwrap().into_owned(),
            file.unix_mode().unwrap() & 0o777,
            read_to_string(file).unwrap(),
        )
    };
    for name in ["Receive", "Process", "Retry"] {
        let function = &template["Resources"][format!("{name}Function")]["Properties"];
        let binary = format!("{} for arm64", name.to_lowercase());
        assert_eq!(only_file(&function["CodeUri"]), ("bootstrap".into(), 0o755, binary));
        assert_eq!(function["Architectures"], json!(["arm64"]));
        assert_eq!(function["Environment"]["Variables"]["FOREBAY_CONFIG"], "/opt/forebay.toml");
    }
    assert_eq!(
        only_file(&template["Resources"]["SettingsLayer"]["Properties"]["ContentUri"]),
        ("forebay.toml".into(), 0o644, settings(NUMBER_SCORE))
    );
}

#[tokio::test]
async fn the_resources_and_the_other_grants_are_those_of_the_checkouts_template() {
    let (template, original) = (packaged(&settings("")).await, json!(*TEMPLATE));
    assert_eq!(template["Outputs"], original["Outputs"]);
    assert_eq!(template["Outputs"]["ForebayVersion"]["Value"], env!("CARGO_PKG_VERSION"));

    let mut changed = Vec::new();
    for (name, resource) in original["Resources"].as_object().unwrap() {
        let is_built = ["Function", "Layer", "Role"].iter().any(|end| name.ends_with(end));
        if !is_built && template["Resources"][name] != *resource {
            changed.push(name);
        }
    }
    assert_eq!(changed, ["BuildCheck"]);
    for role in ["ReceiveRole", "ProcessRole", "RetryRole"] {
        let mut expected = statements(&original, role).to_vec();
        for statement in &mut expected {
            if statement["Action"][0] == "secretsmanager:GetSecretValue" {
                statement["Resource"] = json!([secrets_of_added_senders()]);
            }
            if let Some([_, _, without_tables]) =
                statement["Resource"]["!If"].as_array().map(Vec::as_slice)
            {
                statement["Resource"] = without_tables.clone();
            }
        }
        assert_eq!(statements(&template, role), expected);
    }
}

#[tokio::test]
async fn tables_secrets_and_partners_come_from_the_settings_and_are_not_asked_for() {
    let key = "partition_key = { name = 'pk', value = '{id}' }";
    let mut folder = repository_with(&format!(
        "[datasets.a]\ntable = 'Own'\nwrite = 'replace'\ninbox = true\n{key}
        [datasets.b.items.kind]\ntable = 'OfKind'\nwrite = 'replace'\n{key}
        [senders.acme]
        datasets = ['a', 'b']
        inbox_roles = ['arn:aws:iam::111122223333:role/export']
        webhook_secrets = [{{ secrets_manager = 'shop/hook' }}, {{ env = 'OLD_HOOK' }}]
        notify = {{ url = 'https://example.com/', secret = {{ secrets_manager = 'shop/notify' }} }}"
    ));
    folder.exports.insert("OLD_HOOK".into(), "the secret itself".into());
    folder.json(&format!("{PACKAGE} --for terraform --for cdk")).await;
    let template = template_in(&folder);

    let table =
        |name| json!({"!Sub": format!("arn:${{AWS::Partition}}:dynamodb:{ACCOUNT}:table/{name}")});
    for role in ["ProcessRole", "RetryRole"] {
        let expected = json!([{"!GetAtt": "DataTable.Arn"}, table("OfKind"), table("Own")]);
        assert_eq!(granted(&template, role, "dynamodb:DescribeTable"), expected);
    }
    for (role, name) in [("ReceiveRole", "hook"), ("ProcessRole", "notify")] {
        let arn =
            format!("arn:${{AWS::Partition}}:secretsmanager:{ACCOUNT}:secret:shop/{name}-??????");
        assert_eq!(
            granted(&template, role, "secretsmanager:GetSecretValue"),
            json!([secrets_of_added_senders(), {"!Sub": arn}])
        );
    }
    assert_eq!(
        template["Resources"]["BucketPolicy"]["Properties"]["PolicyDocument"]["Statement"][1],
        json!({
            "Effect": "Allow",
            "Principal": {"AWS": ["arn:aws:iam::111122223333:role/export"]},
            "Action": ["s3:PutObject", "s3:AbortMultipartUpload"],
            "Resource": [{"!Sub": "${Bucket.Arn}/inbox/a/acme/*"}],
        })
    );

    let variable = |function: &str| {
        &template["Resources"][function]["Properties"]["Environment"]["Variables"]["OLD_HOOK"]
    };
    assert_eq!(variable("ReceiveFunction"), &json!({"!Ref": "SecretOldHook"}));
    assert!(variable("ProcessFunction").is_null());
    assert_eq!(template["Parameters"]["SecretOldHook"]["NoEcho"], true);
    for (name, bytes) in files_in(&folder) {
        let text = String::from_utf8_lossy(&bytes);
        for absent in ["the secret itself", "ExistingTable", "SecretPrefix", "secretOldHook"] {
            assert!(!text.contains(absent), "{name} has {absent}");
        }
    }
}

#[tokio::test]
async fn full_access_to_the_inbox_reaches_only_the_senders_own_folder() {
    let template = packaged(
        &(settings("").replacen('\n', "\ninbox = true\n", 1)
            + "[senders.spark]\ndatasets = ['readings']\ninbox_access = 'full'
            inbox_roles = ['arn:aws:iam::111122223333:role/spark']"),
    )
    .await;
    let policy =
        &template["Resources"]["BucketPolicy"]["Properties"]["PolicyDocument"]["Statement"];
    let [_, objects, listing] = &policy.as_array().unwrap()[..] else { panic!("{policy}") };
    assert_eq!(objects["Action"][3], "s3:DeleteObject");
    assert_eq!(objects["Resource"], json!([{"!Sub": "${Bucket.Arn}/inbox/readings/spark/*"}]));
    assert_eq!(
        listing["Condition"],
        json!({"StringLike": {"s3:prefix": ["inbox/readings/spark/*"]}})
    );
}

#[tokio::test]
async fn more_secrets_than_a_role_can_list_are_granted_only_under_forebays_own_prefix() {
    let secrets =
        |prefix| (0..200).map(move |at| format!("{{ secrets_manager = '{prefix}/{at}' }}"));
    let template = packaged(&signing_senders(secrets("forebay"))).await;
    let arn = format!("arn:${{AWS::Partition}}:secretsmanager:{ACCOUNT}:secret:forebay/*");
    assert_eq!(
        granted(&template, "ReceiveRole", "secretsmanager:GetSecretValue"),
        json!([{"!Sub": arn}])
    );

    let ran = repository_with(&signing_senders(secrets("prod"))).forebay(PACKAGE).await;
    ran.exits(1).says("reads 200 secrets").says("with forebay/");
}

#[tokio::test]
async fn settings_that_are_wrong_or_unsafe_are_refused_and_nothing_is_written() {
    let secret = |source: &str| signing_senders([source.to_owned()].into_iter());
    let partners = (0..100).map(|at| {
        format!("[senders.s{at}]\ndatasets = ['readings']\ninbox_roles = ['arn:aws:iam::111122223333:role/r']\n")
    });
    let with = |line: &str| settings("").replacen('\n', &format!("\n{line}\n"), 1);
    let published = format!(
        "[senders.a]\ndatasets = ['readings']\ntoken_sha256 = ['{}']",
        sha256(PUBLISHED_TOKEN)
    );
    for (text, words) in [
        (settings("score = { type = 'money' }"), "forebay.toml:6"),
        (settings("") + &published, "published in Forebay's examples"),
        (
            settings(&format!("# token: fb_{}", "0f".repeat(32))),
            "forebay.toml:6: this line has a token",
        ),
        (secret("{ env = 'whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw' }"), "a signing secret"),
        (secret("{ secrets_manager = 'shop/*' }"), "`shop/*`, which no resource"),
        (secret("{ secrets_manager = '${AWS::StackName}' }"), "no resource of secretsmanager"),
        (secret("{ env = 'FOREBAY_BUCKET' }"), "variable `FOREBAY_BUCKET`"),
        (secret("{ env = 'A_B' }, { env = 'a_b' }"), "variable `a_b`"),
        (
            with("inbox = true\nshared_keys = true") + &String::from_iter(partners),
            "100 senders have `inbox_roles`",
        ),
    ] {
        let folder = repository_with(&text);
        let ran = folder.forebay(PACKAGE).await.exits(1).says(words);
        assert!(
            !folder.path("deploy").exists()
                && !ran.stderr.contains("whsec_")
                && !ran.stderr.contains("fb_")
        );
    }
}

#[tokio::test]
async fn a_second_run_changes_only_what_the_settings_change_and_keeps_a_wrapper_in_step() {
    let folder = repository_with(&settings(""));
    folder.json(&format!("{PACKAGE} --for terraform")).await;
    folder.write("deploy/samconfig.toml", "mine");
    folder.write("deploy/artifacts/mine.zip", "mine");
    let first = files_in(&folder);
    folder.save_settings(&settings("").replace('\n', "\r\n"));
    folder.json(PACKAGE).await;
    assert_eq!(files_in(&folder), first);

    // Git on Windows checks files out like this.
    let with_crlf = String::from_utf8(first["main.tf"].clone()).unwrap().replace('\n', "\r\n");
    folder.write("deploy/main.tf", with_crlf);
    folder.save_settings(&settings(NUMBER_SCORE));
    folder.json(PACKAGE).await;

    let second = files_in(&folder);
    let changed =
        Vec::from_iter(second.keys().filter(|name| first.get(*name) != second.get(*name)));
    let [module, layer, template] = changed[..] else { panic!("{changed:?}") };
    assert_eq!([module, template], ["main.tf", "template.yaml"]);
    assert!(String::from_utf8_lossy(&second[module]).contains(layer));
    assert_eq!(second.len(), first.len());
}

#[tokio::test]
async fn a_file_that_the_user_has_changed_or_made_is_never_overwritten() {
    let folder = repository_with(&settings(""));
    let result = folder.json(&format!("{PACKAGE} --for cdk")).await;
    folder.save_settings(&settings(NUMBER_SCORE));
    let function = result["files"][2].as_str().unwrap();

    for name in ["template.yaml", "forebay.ts", function] {
        let path = format!("deploy/{name}");
        let original = folder.read(&path);
        folder.write(&path, [&original[..], b"# mine\n"].concat());
        let before = files_in(&folder);
        folder.forebay(PACKAGE).await.exits(1).says(&format!("{path} has been changed"));
        assert_eq!(files_in(&folder), before);
        folder.write(&path, original);
    }
    folder.write("deploy/main.tf", "mine");
    folder
        .forebay(&format!("{PACKAGE} --for terraform"))
        .await
        .exits(1)
        .says("main.tf has been changed");
    folder.json(PACKAGE).await;
    assert_eq!(folder.read("deploy/main.tf"), b"mine");
}

#[tokio::test]
async fn missing_or_unfit_functions_are_named_with_the_way_to_get_them() {
    let version = format!("Value: {}", env!("CARGO_PKG_VERSION"));
    let folder =
        with_functions(&settings(""), |template| template.replace(&version, "Value: 9.0.0"));

    folder
        .forebay("package")
        .await
        .exits(1)
        .says("built without the Lambda functions")
        .says("scripts/release");
    folder.forebay(PACKAGE).await.exits(1).says("functions are of Forebay 9.0.0").says("upgrade");
    folder
        .forebay("package --functions config/forebay.toml")
        .await
        .exits(1)
        .says("is no functions.zip");
}
