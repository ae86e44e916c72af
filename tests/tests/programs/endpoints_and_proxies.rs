//! Tests of how the command reaches its stores: by a profile's endpoints, and with or without a
//! proxy.

use std::sync::{Arc, Mutex};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use crate::harness::*;

/// A server that records the first bytes of each connection, and answers 403.
struct RefusingServer {
    port: u16,
    connections: Arc<Mutex<Vec<String>>>,
}

impl RefusingServer {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server =
            Self { port: listener.local_addr().unwrap().port(), connections: Arc::default() };
        let connections = server.connections.clone();
        tokio::spawn(async move {
            loop {
                let ((mut socket, _), mut start) = (listener.accept().await.unwrap(), [0; 4096]);
                let length = socket.read(&mut start).await.unwrap_or(0);
                connections.lock().unwrap().push(String::from_utf8_lossy(&start[..length]).into());
                let _ =
                    socket.write_all(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n").await;
            }
        });
        server
    }

    fn take_connections(&self) -> Vec<String> {
        std::mem::take(&mut self.connections.lock().unwrap())
    }
}

/// Returns a shell that exports `exports`, and all of `dev`'s variables except its endpoints.
fn shell(dev: &Dev, exports: &[(&str, &str)]) -> Folder {
    let mut folder = Folder::new();
    folder.exports = dev.stores.variables.clone();
    folder.exports.retain(|name, _| !name.starts_with("AWS_ENDPOINT_URL"));
    folder.exports.extend(exports.iter().map(|(name, value)| ((*name).into(), (*value).into())));
    folder
}

#[tokio::test]
async fn a_profiles_endpoints_are_used_where_no_variable_gives_one() {
    let dev = Dev::idle(&settings("")).await;
    dev.post(readings(0..3)).await;
    let [s3, dynamodb] =
        ["S3", "DYNAMODB"].map(|store| &dev.stores.variables[&format!("AWS_ENDPOINT_URL_{store}")]);
    // A call that missed its endpoint would reach this server instead of AWS.
    let server = RefusingServer::start().await;
    let closed = format!("http://127.0.0.1:{}", server.port);
    let config = format!(
        "[profile local]\nendpoint_url = {dynamodb}\nservices = own\n\
         [services own]\ns3 =\n  endpoint_url = {s3}\n\
         [profile closed]\nendpoint_url = {closed}\n"
    );

    for exports in [
        &[("AWS_PROFILE", "local")][..],
        &[("AWS_PROFILE", "local"), ("AWS_ENDPOINT_URL", ""), ("AWS_ENDPOINT_URL_S3", "")],
        &[("AWS_PROFILE", "closed"), ("AWS_ENDPOINT_URL", dynamodb), ("AWS_ENDPOINT_URL_S3", s3)],
    ] {
        let shell = shell(&dev, &[exports, &[("HTTPS_PROXY", &closed)]].concat());
        shell.write(".aws/config", &config);
        assert_eq!(shell.json("status").await["datasets"][0]["backlog"], 1);
    }
    assert_eq!(server.take_connections(), [""; 0]);
}

#[tokio::test]
async fn https_goes_through_the_proxy_unless_its_host_is_exempt() {
    let dev = Dev::idle(&settings("")).await;
    let proxy = RefusingServer::start().await;
    let store = RefusingServer::start().await;
    let address = format!("ann:secret@127.0.0.1:{}", proxy.port);
    let url = format!("http://{address}");
    let pause = async |host: &str, exports: &[(&str, &str)]| {
        let endpoint = format!("https://{host}:{}", store.port);
        let shell = shell(&dev, &[exports, &[("AWS_ENDPOINT_URL", &endpoint)]].concat());
        let ran = shell.forebay("pause").await.exits(1);
        assert!(!ran.stderr.contains("secret"), "{ran:?}");
        (ran, proxy.take_connections(), store.take_connections())
    };
    // This is not a loopback address, yet a direct call to it stays on this machine.
    let remote = "0.0.0.0";

    for export in [("HTTPS_PROXY", &*url), ("https_proxy", &address)] {
        let (_, proxied, direct) = pause(remote, &[export]).await;
        assert_eq!(direct.len(), 0, "{export:?}");
        assert!(proxied[0].starts_with(&format!("CONNECT {remote}:{} ", store.port)));
        assert!(proxied[0].contains("Basic YW5uOnNlY3JldA=="), "{proxied:?}");
    }
    for (host, exempt) in [(remote, "example.com, 0.0.0.0"), ("127.0.0.1", ""), ("localhost", "")] {
        let (_, proxied, direct) =
            pause(host, &[("HTTPS_PROXY", &url), ("NO_PROXY", exempt)]).await;
        assert!(proxied.is_empty() && !direct.is_empty(), "{host}");
    }
    let (ran, proxied, direct) =
        pause(remote, &[("HTTPS_PROXY", &format!("socks5://{address}"))]).await;
    ran.says("HTTPS_PROXY must be");
    assert!(proxied.is_empty() && direct.is_empty());
}

#[tokio::test]
async fn nothing_that_is_meant_for_dev_goes_to_a_proxy() {
    let proxy = RefusingServer::start().await;
    let mut folder = Folder::new();
    for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"] {
        folder.exports.insert(name.into(), format!("http://127.0.0.1:{}", proxy.port));
    }
    let dev = folder.dev("--no-schedule").await;
    dev.write("a.json", readings(0..3));

    dev.json("send a.json").await;
    dev.json("process").await;

    assert_eq!(dev.item_count().await, 3);
    assert_eq!(proxy.take_connections(), [""; 0]);
}
