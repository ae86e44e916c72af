//! Tests of the functions' connections, which die unnoticed while Lambda has a function frozen.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, SystemTime},
};

use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::harness::*;

/// A TCP relay between a function and its stores, which can drop connections silently.
#[derive(Default)]
struct Network {
    opened: AtomicUsize,
    /// Connections are numbered as they are opened. Those with a lower number than this are dead.
    first_alive: AtomicUsize,
    calls_lost: AtomicUsize,
}

impl Network {
    async fn in_front_of(dev: &Dev, function: &str) -> (Arc<Self>, Function) {
        let network = Arc::new(Self::default());
        let s3 = "AWS_ENDPOINT_URL_S3";
        let dynamodb = "AWS_ENDPOINT_URL_DYNAMODB";
        let relayed = [
            (s3, &*network.clone().relay(&dev.stores.variables[s3]).await),
            (dynamodb, &*network.clone().relay(&dev.stores.variables[dynamodb]).await),
        ];
        (network, dev.function_with(function, &relayed).await)
    }

    /// Marks all open connections as dead without closing them, so that a client finds out only
    /// when it sends.
    fn drop_connections_silently(&self) {
        self.first_alive.store(self.opened.load(SeqCst), SeqCst);
    }

    async fn relay(self: Arc<Self>, store: &str) -> String {
        let store = store.trim_start_matches("http://").to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            loop {
                let (client, _) = listener.accept().await.unwrap();
                tokio::spawn(
                    self.clone()
                        .forward_connection(client, TcpStream::connect(&store).await.unwrap()),
                );
            }
        });
        url
    }

    async fn forward_connection(
        self: Arc<Self>,
        mut client: TcpStream,
        mut store: TcpStream,
    ) -> io::Result<()> {
        let number = self.opened.fetch_add(1, SeqCst);
        let (mut calls, mut to_client) = client.split();
        let (mut replies, mut to_store) = store.split();
        let forward = async {
            let mut buffer = vec![0; 1 << 16];
            while let length @ 1.. = calls.read(&mut buffer).await? {
                if number < self.first_alive.load(SeqCst) {
                    self.calls_lost.fetch_add(1, SeqCst);
                    break;
                }
                to_store.write_all(&buffer[..length]).await?;
            }
            Ok(())
        };
        tokio::select! {
            ended = forward => ended,
            ended = io::copy(&mut replies, &mut to_client) => ended.map(drop),
        }
    }
}

/// Posts a reading in an invocation that Lambda will end at `deadline`.
async fn post_with_deadline(receive: &Function, deadline: SystemTime) {
    let time = deadline.duration_since(SystemTime::now()).unwrap();
    let reply = receive.invoke_within(post_event("application/json", readings(0..1)), time).await;
    assert_eq!(reply["statusCode"], 202);
}

#[tokio::test]
async fn a_scheduled_run_uses_no_connection_of_the_run_before() {
    let dev = Dev::idle(&settings("")).await;
    for (name, first) in [("process", 0), ("retry", 400)] {
        let (network, function) = Network::in_front_of(&dev, name).await;
        for start in [first, first + 200] {
            dev.post(readings(start..start + 200)).await;
            function.tick().await;
            network.drop_connections_silently();
        }
        assert_eq!(network.calls_lost.load(SeqCst), 0, "{name}");
        assert!(network.opened.load(SeqCst) >= 2);
        assert_eq!(dev.item_count().await, 400);
    }
}

/// Only the invocations' deadlines show that a minute has passed. The function's own clocks do not.
#[tokio::test]
async fn receive_keeps_its_connection_while_busy_and_opens_another_after_a_freeze() {
    let dev = Dev::idle(&settings("")).await;
    let (network, receive) = Network::in_front_of(&dev, "receive").await;
    let deadline = SystemTime::now() + Duration::from_secs(600);

    post_with_deadline(&receive, deadline).await;
    post_with_deadline(&receive, deadline + Duration::from_secs(1)).await;
    assert_eq!(network.opened.load(SeqCst), 1);

    network.drop_connections_silently();
    post_with_deadline(&receive, deadline + Duration::from_secs(60)).await;
    assert_eq!([network.opened.load(SeqCst), network.calls_lost.load(SeqCst)], [2, 0]);
}
