//! Tests of signature schemes, and of deliveries that are signed under them.

use hmac::{Hmac, KeyInit, Mac};
use http::HeaderMap;
use jiff::Timestamp;
use sha2::Sha256;

use super::{Scheme, SignedRequest, preset};

const KEY: &[u8] = b"secret";

fn sign(message: &str) -> String {
    let mut mac = Hmac::<Sha256>::new_from_slice(KEY).unwrap();
    mac.update(message.as_bytes());
    hex::encode(mac.finalize().into_bytes())
}

fn signature_header(scheme: &Scheme, value: &str) -> HeaderMap {
    HeaderMap::from_iter([(scheme.header.clone(), value.parse().unwrap())])
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// Returns whether a Stripe delivery of `{}` with this header is accepted at the time `now`.
fn stripe_accepts(header: &str, now: i64) -> bool {
    let scheme = preset("stripe").unwrap();
    let headers = signature_header(scheme, header);
    SignedRequest::read(scheme, &headers, b"{}", at(now))
        .is_ok_and(|delivery| delivery.is_signed_with(KEY))
}

#[test]
fn a_timestamp_may_be_five_minutes_off_in_either_direction() {
    let header = format!("t=1000,v1={}", sign("1000.{}"));
    let accepted = [699, 700, 1300, 1301].map(|now| stripe_accepts(&header, now));
    assert_eq!(accepted, [false, true, true, false]);
}

#[test]
fn a_signature_covers_its_timestamp() {
    assert!(!stripe_accepts(&format!("t=1001,v1={}", sign("1000.{}")), 1000));
    assert!(!stripe_accepts(&format!("v1={}", sign(".{}")), 1000));
}

#[test]
fn one_right_signature_among_several_is_enough() {
    let header = format!("t=1000,v1={},v1=not-hex,v1={}", sign("other"), sign("1000.{}"));
    assert!(stripe_accepts(&header, 1000));
}

#[test]
fn an_empty_or_truncated_signature_is_not_accepted() {
    assert!(!stripe_accepts("t=1000,v1=", 1000));
    assert!(!stripe_accepts(&format!("t=1000,v1={}", &sign("1000.{}")[..32]), 1000));
}

#[test]
fn a_timestamp_in_the_body_is_checked_separately_from_the_signature() {
    let settings = "header = 'x'\ntimestamp = { body = '/at' }\nid = { body = '/id' }";
    let scheme: Scheme = toml::from_str(settings).unwrap();
    let body = r#"{"at":1000,"id":7}"#;
    let headers = signature_header(&scheme, &sign(body));
    let delivery = SignedRequest::read(&scheme, &headers, body.as_bytes(), at(9000)).unwrap();
    assert!(delivery.is_signed_with(KEY));
    assert!(delivery.check_time_in_body(at(1000)).is_ok());
    assert!(delivery.check_time_in_body(at(9000)).is_err());
    assert_eq!(delivery.id().as_deref(), Some("7"));
}

#[test]
fn a_challenge_is_echoed_only_if_the_scheme_has_challenges() {
    let body = br#"{"type":"url_verification","challenge":"abc"}"#;
    for (is_on, expected) in [(true, Some("abc")), (false, None)] {
        let scheme: Scheme = toml::from_str(&format!("header = 'x'\nchallenge = {is_on}")).unwrap();
        let headers = signature_header(&scheme, "00");
        let delivery = SignedRequest::read(&scheme, &headers, body, at(0)).unwrap();
        assert_eq!(delivery.challenge().as_deref(), expected);
    }
}

#[test]
fn a_scheme_that_is_unsafe_or_cannot_work_is_refused() {
    let cases = [
        ("signed = 'text'", "anyone could change the body"),
        ("timestamp = { header = 't' }", "a timestamp that is not signed"),
        ("signed = '{id}{body}'", "say where the headers have it"),
        ("signed = '{url}{body}'", "can hold only"),
        ("separator = ','\nprefix = 'v1,'", "`prefix` holds the `separator`"),
        ("id = { prefix = 'id=' }", "set the `separator`"),
    ];
    for (setting, words) in cases {
        let error = toml::from_str::<Scheme>(&format!("header = 'x'\n{setting}")).unwrap_err();
        assert!(error.message().contains(words), "{setting}: {error}");
    }
}
