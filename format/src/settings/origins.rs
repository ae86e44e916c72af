//! Checks the entries of `allowed_origins`.

use http::{HeaderValue, Uri};
use toml::Spanned;

use super::error::{Mistake, mistake};

/// Returns the origin as a browser sends it, because the two are compared byte for byte.
pub(super) fn check(text: &Spanned<String>) -> Result<HeaderValue, Mistake> {
    match as_sent(&text.get_ref().trim().to_ascii_lowercase()) {
        Some(origin) => Ok(origin),
        None => mistake(
            text.span(),
            "an origin is a scheme and one host, with no path and no `*`; write it like \
             \"https://sellers.example.com\"",
        ),
    }
}

fn as_sent(text: &str) -> Option<HeaderValue> {
    let url: Uri = text.parse().ok()?;
    let (scheme, authority) = (url.scheme_str()?, url.authority()?.as_str());
    let usual_port = match scheme {
        "https" => ":443",
        "http" => ":80",
        _ => return None,
    };
    if url.path_and_query().is_some_and(|rest| rest != "/") || authority.contains(['*', '@']) {
        return None;
    }
    format!("{scheme}://{}", authority.strip_suffix(usual_port).unwrap_or(authority)).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::as_sent;

    #[test]
    fn an_origin_loses_its_slash_and_its_usual_port_and_has_no_path_or_wildcard() {
        assert_eq!(as_sent("https://a.example:443/").unwrap(), "https://a.example");
        assert_eq!(as_sent("http://localhost:5173").unwrap(), "http://localhost:5173");
        for text in ["*", "null", "a.example", "https://*.example", "https://a.example/app"] {
            assert_eq!(as_sent(text), None, "{text}");
        }
    }
}
