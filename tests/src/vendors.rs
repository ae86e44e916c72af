//! Signs webhooks as the vendors do, independently of Forebay's signature presets.

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use sha2::Sha256;
use standardwebhooks::Webhook;

use crate::{App, Reply};

pub type Headers = Vec<(&'static str, String)>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Vendor {
    Standard,
    Stripe,
    GitHub,
    Shopify,
    Slack,
    Paddle,
    Zendesk,
    Typeform,
    Linear,
}

impl Vendor {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Returns the headers of a delivery. `id` is used only if the vendor sends it in a header.
    pub fn sign(self, secret: &str, id: &str, time: Timestamp, body: &str) -> Headers {
        let mac = |before: &str| {
            let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).unwrap();
            mac.chain_update(before).chain_update(body).finalize().into_bytes()
        };
        let hex = |before: &str| hex::encode(mac(before));
        let base64 = |before: &str| BASE64_STANDARD.encode(mac(before));
        let (seconds, id) = (time.as_second(), id.to_owned());
        match self {
            Self::Standard => {
                let signature = Webhook::new(secret).unwrap().sign(&id, seconds, body.as_bytes());
                vec![
                    ("webhook-signature", signature.unwrap()),
                    ("webhook-timestamp", seconds.to_string()),
                    ("webhook-id", id),
                ]
            }
            Self::Stripe => {
                vec![(
                    "stripe-signature",
                    format!("t={seconds},v1={}", hex(&format!("{seconds}."))),
                )]
            }
            Self::GitHub => {
                vec![
                    ("x-hub-signature-256", format!("sha256={}", hex(""))),
                    ("x-github-delivery", id),
                ]
            }
            Self::Shopify => {
                vec![("x-shopify-hmac-sha256", base64("")), ("x-shopify-webhook-id", id)]
            }
            Self::Slack => vec![
                ("x-slack-signature", format!("v0={}", hex(&format!("v0:{seconds}:")))),
                ("x-slack-request-timestamp", seconds.to_string()),
            ],
            Self::Paddle => {
                vec![(
                    "paddle-signature",
                    format!("ts={seconds};h1={}", hex(&format!("{seconds}:"))),
                )]
            }
            Self::Zendesk => vec![
                ("x-zendesk-webhook-signature", base64(&format!("{time:.0}"))),
                ("x-zendesk-webhook-signature-timestamp", format!("{time:.0}")),
                ("x-zendesk-webhook-invocation-id", id),
            ],
            Self::Typeform => vec![("typeform-signature", format!("sha256={}", base64("")))],
            Self::Linear => vec![("linear-signature", hex("")), ("linear-delivery", id)],
        }
    }
}

impl App {
    /// Posts to a route under `/v1/datasets/`, with exactly these headers.
    pub async fn deliver(&self, route: &str, headers: &Headers, body: &str) -> Reply {
        let headers: Vec<_> = headers.iter().map(|(name, value)| (*name, value.as_str())).collect();
        self.call("POST", &format!("/v1/datasets/{route}"), &headers, body.to_owned()).await
    }
}
